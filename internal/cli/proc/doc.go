// Package proc is the command's dealings with the operating system: signals,
// Ctrl-Z, closed pipes, and children that must not outlive it. It knows no
// database. Each system has its own files, which give the same exported names.
//
// A request to quit does not end the process. It ends the context of [Listen], so
// that the command closes in good order; only a second request kills.
package proc
