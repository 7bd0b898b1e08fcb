package proc

import "syscall"

// childAttributes has the kernel end the child with its wrapper, before anyone
// else can have taken over.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// listChildren is the shell's way to the pids of the children of process $1.
const listChildren = `cat /proc/"$1"/task/*/children`

// listMarked is its way to those of the processes that have $2 in their environment.
const listMarked = `grep -lszxF -e "$2" /proc/[0-9]*/environ | cut -d/ -f3`
