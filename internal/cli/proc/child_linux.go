package proc

import "syscall"

// childAttributes has the kernel end the child with its wrapper, before anyone
// else can have taken over.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// listChildren is the shell's way to the pids of the children of process $1.
const listChildren = `cat /proc/"$1"/task/*/children`
