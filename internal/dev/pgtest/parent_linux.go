package pgtest

import "os/exec"

// dieWithParent stops the server even if the test binary panics or is killed.
func dieWithParent(cmd *exec.Cmd) { cmd.SysProcAttr.Pdeathsig = immediateShutdown }
