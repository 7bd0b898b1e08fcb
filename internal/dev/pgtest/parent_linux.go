package pgtest

import "syscall"

// dieWithParent stops the server even if the test binary panics or is killed.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGQUIT }
