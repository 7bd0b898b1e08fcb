//go:build unix

package proc

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A child has quitGrace to end after a signal to its wrapper, which holds its
	// role or lock meanwhile, and lossGrace once the role is another's.
	quitGrace = 10 * time.Second
	lossGrace = time.Second
)

// ErrSuperseded says that a child was killed at the word of a successor.
var ErrSuperseded = errors.New("another process has taken over")

// RunChild runs a command on this process's standard streams, with env added, and
// returns its exit code as a shell would. It ends the command if ctx ends or this
// process dies. Unless guardPath is "", so does an empty line to the named pipe
// there, even while this process is stopped. An error means that there is no code:
// the command could not run, or was superseded.
func RunChild(ctx context.Context, args []string, guardPath string, env ...string) (code int, err error) {
	child := exec.Command(args[0], args[1:]...)
	child.Stdin, child.Stdout, child.Stderr, child.Env = os.Stdin, os.Stdout, os.Stderr, append(os.Environ(), env...)
	// A process group of its own lets the child's children be ended with it, but
	// would cut it off from the keyboard.
	foreground, err := unix.IoctlGetInt(int(os.Stdin.Fd()), unix.TIOCGPGRP)
	atKeyboard := err == nil && foreground == syscall.Getpgrp()
	return runGuarded(ctx, child, atKeyboard, guardPath)
}

func runGuarded(ctx context.Context, child *exec.Cmd, atKeyboard bool, guardPath string) (code int, err error) {
	child.SysProcAttr = childAttributes()
	child.SysProcAttr.Setpgid = !atKeyboard

	guard, err := startGuard(guardPath)
	if err != nil && guardPath != "" { // as in a sandbox that allows no named pipes
		guard, err = startGuard("")
	}
	if err != nil {
		return 0, err
	}
	child.Env = append(child.Env, guard.mark)
	runtime.LockOSThread() // Linux signals the child when the thread that started it ends
	defer runtime.UnlockOSThread()
	if err := child.Start(); err != nil {
		guard.dismiss()
		return 0, err
	}
	target := child.Process.Pid
	if !atKeyboard {
		target = -target
	}
	guard.aim(target)
	stopGuarding := guard.keep(guardPath, target)
	exited := make(chan error, 1)
	go func() { exited <- child.Wait() }()
	select {
	case err = <-exited:
	case <-ctx.Done():
		err = endChild(context.Cause(ctx), target, exited)
	}
	code, err = exitCode(err)
	if stopGuarding() && code == killedBy(syscall.SIGKILL) {
		return 0, ErrSuperseded
	}
	return code, err
}

// exitCode is the code that a shell would make of the error of a Wait.
func exitCode(err error) (int, error) {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
			return killedBy(status.Signal()), nil
		}
		return exit.ExitCode(), nil
	}
	return 0, err
}

// endChild asks a process, or the group -target, to end, and then insists.
func endChild(cause error, target int, exited <-chan error) error {
	signal, grace := syscall.SIGTERM, lossGrace
	if quit, ok := errors.AsType[interrupted](cause); ok {
		signal, grace = syscall.Signal(quit), quitGrace
	}
	if signal != syscall.SIGINT || target < 0 { // else Ctrl-C has reached it already
		_ = syscall.Kill(target, signal)
	}
	_ = syscall.Kill(target, syscall.SIGCONT) // a stopped process would not act on it
	select {
	case err := <-exited:
		if target < 0 { // its children must not outlast the role or lock
			_ = syscall.Kill(target, syscall.SIGKILL)
		}
		return err
	case <-time.After(grace):
		_ = syscall.Kill(target, syscall.SIGKILL)
		return <-exited
	}
}
