//go:build unix

package main

import (
	"syscall"
	"time"
)

func (p process) suspend() { check(p.cmd.Process.Signal(syscall.SIGSTOP)) }
func (p process) resume()  { check(p.cmd.Process.Signal(syscall.SIGCONT)) }

// cpuTime is what this process has used so far, in the kernel too.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
