package system

import (
	"errors"
	"syscall"
)

// Gone reports whether no process has the pid.
func Gone(pid int) bool { return pid > 0 && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) }
