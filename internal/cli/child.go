package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
)

const (
	// wrapperFailed is the exit code of a failure of lead or lock itself.
	wrapperFailed = 125
	// A child has quitGrace to end after a signal to its wrapper, which holds on
	// meanwhile, and lossGrace once the role is another's.
	quitGrace = 10 * time.Second
	lossGrace = time.Second

	wrapperAnnotation = "wrapper"
)

// wrapper completes a command of the form NAME -- COMMAND...
func wrapper(cmd *cobra.Command) *cobra.Command {
	cmd.Annotations = map[string]string{wrapperAnnotation: "yes"}
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
			return errors.New("give one name, then --, then the command")
		}
		_, err := exec.LookPath(args[1]) // now, and not after a long wait
		return err
	}
	return cmd
}

// asWrapper keeps a wrapper's own failures apart from its command's exit codes.
func asWrapper(cmd *cobra.Command, err error) error {
	_, own := errors.AsType[exitCode](err)
	if err == nil || own || cmd.Annotations[wrapperAnnotation] == "" || errors.Is(err, context.Canceled) {
		return err
	}
	return exitCode{wrapperFailed, err}
}

// runChild runs a command until it exits, and ends it if ctx ends or this
// process dies. An exit other than 0 is an exitCode.
func runChild(ctx context.Context, args []string, env ...string) error {
	child := exec.Command(args[0], args[1:]...)
	child.Stdin, child.Stdout, child.Stderr, child.Env = os.Stdin, os.Stdout, os.Stderr, append(os.Environ(), env...)
	// A process group of its own lets the child's children be ended with it, but
	// would cut it off from the keyboard.
	foreground, err := unix.IoctlGetInt(int(os.Stdin.Fd()), unix.TIOCGPGRP)
	atKeyboard := err == nil && foreground == syscall.Getpgrp()
	child.SysProcAttr = childAttributes()
	child.SysProcAttr.Setpgid = !atKeyboard

	guard, dismiss, err := startGuard()
	if err != nil {
		return err
	}
	defer dismiss()
	runtime.LockOSThread() // Linux signals the child when the thread that started it ends
	defer runtime.UnlockOSThread()
	if err := child.Start(); err != nil {
		return err
	}
	target := child.Process.Pid
	if !atKeyboard {
		target = -target
	}
	guard(target)
	exited := make(chan error, 1)
	go func() { exited <- child.Wait() }()
	select {
	case err = <-exited:
	case <-ctx.Done():
		err = endChild(context.Cause(ctx), target, exited)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
			return exitCode{code: 128 + int(status.Signal())}
		}
		return exitCode{code: exit.ExitCode()}
	}
	return err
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
	_ = syscall.Kill(target, syscall.SIGCONT)
	select {
	case err := <-exited:
		if target < 0 {
			_ = syscall.Kill(target, syscall.SIGKILL)
		}
		return err
	case <-time.After(grace):
		_ = syscall.Kill(target, syscall.SIGKILL)
		return <-exited
	}
}

// startGuard starts a shell that waits for a pipe from this process to close,
// and then kills the target that it was given: nothing else outlives a SIGKILL.
func startGuard() (guard func(target int), dismiss func(), err error) {
	shell := exec.Command("/bin/sh", "-c", `read target || exit; read never; kill -s KILL -- "$target"`, "hostd-guard")
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := shell.StdinPipe()
	if err == nil {
		err = shell.Start()
	}
	if err != nil {
		return nil, nil, fmt.Errorf("starting the command's guard: %w", err)
	}
	return func(target int) { _, _ = fmt.Fprintln(pipe, target) }, func() { _, _ = shell.Process.Kill(), shell.Wait() }, nil
}
