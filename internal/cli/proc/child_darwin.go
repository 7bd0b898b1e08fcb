package proc

import "syscall"

// childAttributes leaves it to the guard to end the child with its wrapper.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }
