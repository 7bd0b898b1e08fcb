package proc

import "syscall"

// childAttributes leaves it to the guard to end the child with its wrapper.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }

// listChildren is the shell's way to the pids of the children of process $1.
const listChildren = `pgrep -P "$1"`

// listMarked finds none, as there is no /proc.
const listMarked = `true`
