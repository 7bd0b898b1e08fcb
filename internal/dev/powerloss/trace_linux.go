package main

import (
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// call is a system call that a thread is stopped at.
type call struct {
	thread int
	number uint64
	args   [6]uint64
}

// observer is told of the system calls of a tree of processes.
type observer interface {
	// wants chooses the calls that run one at a time, between before and after.
	wants(call) bool
	// before reports whether to kill the process instead.
	before(call) (kill bool)
	// after hears of a call that succeeded, while its thread is still stopped.
	after(c call, result int64) error
}

// tracer follows processes with ptrace. Unlike a preloaded library or a SQLite VFS,
// that also sees the calls which Go makes without libc.
type tracer struct {
	observer observer
	// line has the wanted calls in the order of their arrival. Only the first runs.
	line []call
}

// trace runs cmd, whose streams must be files, until it and all its descendants have ended.
func trace(cmd *exec.Cmd, o observer) error {
	done := make(chan error)
	go func() {
		// A tracer is a thread. This one is never unlocked, so it ends with the
		// goroutine, and takes with it any process that an error has left.
		runtime.LockOSThread()
		done <- (&tracer{observer: o}).run(cmd)
	}()
	return <-done
}

func (t *tracer) run(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	if err := cmd.Start(); errors.Is(err, unix.EPERM) {
		return fmt.Errorf("%w: ptrace is forbidden here", errors.ErrUnsupported)
	} else if err != nil {
		return err
	}
	defer func() { _ = cmd.Process.Release() }()
	root := cmd.Process.Pid
	const options = unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_EXITKILL |
		unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACEEXEC
	if _, _, err := nextStop(); err != nil {
		return err
	}
	if err := errors.Join(unix.PtraceSetOptions(root, options), unix.PtraceSyscall(root, 0)); err != nil {
		return errors.Join(err, cmd.Process.Kill())
	}
	for {
		thread, status, err := nextStop()
		switch {
		case errors.Is(err, unix.ECHILD):
			return nil
		case err != nil:
		case status.Stopped():
			err = t.stopped(thread, status.StopSignal())
		case thread == root && status.ExitStatus() != 0:
			err = errors.New("the workload failed")
		case t.isRunning(thread):
			t.next()
		}
		if err != nil {
			return err
		}
	}
}

// nextStop waits for this thread's children only, and so takes no others from os/exec.
func nextStop() (thread int, status unix.WaitStatus, err error) {
	for {
		if thread, err = unix.Wait4(-1, &status, unix.WALL|unix.WNOTHREAD, nil); !errors.Is(err, unix.EINTR) {
			return thread, status, err
		}
	}
}

func (t *tracer) stopped(thread int, signal unix.Signal) error {
	const atCall = unix.SIGTRAP | 0x80
	switch signal {
	case atCall:
		return t.atCall(thread)
	case unix.SIGTRAP, unix.SIGSTOP: // ptrace's own, for a new thread or program
		signal = 0
	}
	resume(thread, signal)
	return nil
}

// resume reports false for a thread that has been killed. Its end is heard of later.
func resume(thread int, signal unix.Signal) bool {
	return unix.PtraceSyscall(thread, int(signal)) == nil
}

// callInfo is struct ptrace_syscall_info.
type callInfo struct {
	op             uint8
	_              [23]byte
	numberOrResult uint64
	args           [6]uint64
}

func (t *tracer) atCall(thread int) (err error) {
	var info callInfo
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
	switch c := (call{thread, info.numberOrResult, info.args}); {
	case errno == unix.ESRCH: // it has been killed
		return nil
	case errno != 0:
		return fmt.Errorf("%w: reading a system call needs Linux 5.3: %w", errors.ErrUnsupported, errno)
	case info.op == unix.PTRACE_SYSCALL_INFO_ENTRY && t.observer.wants(c):
		if t.line = append(t.line, c); len(t.line) == 1 {
			t.admit()
		}
		return nil
	case info.op == unix.PTRACE_SYSCALL_INFO_EXIT && t.isRunning(thread):
		if result := int64(info.numberOrResult); result >= 0 {
			err = t.observer.after(t.line[0], result)
		}
		t.next()
	}
	resume(thread, 0)
	return err
}

func (t *tracer) isRunning(thread int) bool { return len(t.line) > 0 && t.line[0].thread == thread }

func (t *tracer) next() {
	t.line = t.line[1:]
	t.admit()
}

// admit lets the first call in line run. A kill thus never falls inside a wanted call.
func (t *tracer) admit() {
	for ; len(t.line) > 0; t.line = t.line[1:] {
		if c := t.line[0]; t.observer.before(c) {
			_ = unix.Kill(c.thread, unix.SIGKILL) // it may be dying already
		} else if resume(c.thread, 0) {
			return
		}
	}
}

// read returns bytes of the stopped thread's memory.
func (c call) read(address uint64, size int64) ([]byte, error) {
	data := make([]byte, size)
	if size == 0 {
		return data, nil
	}
	local := unix.Iovec{Base: &data[0]}
	local.SetLen(len(data))
	n, err := unix.ProcessVMReadv(c.thread, []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(data)}}, 0)
	return data[:max(n, 0)], err
}
