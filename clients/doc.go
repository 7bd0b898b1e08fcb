// Package clients has no Go code. Its tests drive the Neovim and Node clients
// in the directories below, in real editors and Node processes.
package clients
