//go:build unix

package main

import (
	"errors"
	"syscall"
)

// suspend ignores a member that has ended: the round's check reports that.
func (m *member) suspend() { _ = m.cmd.Process.Signal(syscall.SIGSTOP) }

// resume ignores a member that was killed while it was suspended.
func (m *member) resume() { _ = m.cmd.Process.Signal(syscall.SIGCONT) }

func isNotEmpty(err error) bool { return errors.Is(err, syscall.ENOTEMPTY) }

// dumpAndEnd has Go print where each goroutine is, and exit.
func (m *member) dumpAndEnd() { _ = m.cmd.Process.Signal(syscall.SIGQUIT) }
