package proc

import "syscall"

// childAttributes has the kernel end the child with its wrapper, before anyone
// else can have taken over.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
