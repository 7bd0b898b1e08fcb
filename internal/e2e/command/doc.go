// Package command tests the hostd command as real processes: several at once,
// under signals, in sandboxes, and as the manual shows it. It has only tests.
// Those that need one process at a time are scripts in internal/cli/testdata.
package command
