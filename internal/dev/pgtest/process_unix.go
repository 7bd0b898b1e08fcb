//go:build unix

package pgtest

import (
	"os/exec"
	"syscall"
)

// immediateShutdown is the signal that PostgreSQL takes to mean that.
const immediateShutdown = syscall.SIGQUIT

// runAs has cmd run under an account, or under this process's own if that is nil.
func runAs(cmd *exec.Cmd, owner *account) {
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	if owner != nil {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(owner.uid), Gid: uint32(owner.gid)}
	}
}
