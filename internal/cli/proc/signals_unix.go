//go:build unix

package proc

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
)

// interrupted is the cause of the command's context when a signal ends it.
type interrupted syscall.Signal

func (i interrupted) Error() string { return syscall.Signal(i).String() }

// killedBy is the exit code that a shell reports for a process that a signal ended.
func killedBy(sig syscall.Signal) int { return 128 + int(sig) }

// Interrupted reports whether a signal has ended ctx, and the exit code that says so.
func Interrupted(ctx context.Context) (code int, ok bool) {
	sig, ok := errors.AsType[interrupted](context.Cause(ctx))
	if !ok {
		return 0, false
	}
	return killedBy(syscall.Signal(sig)), true
}

// Listen takes over the process's signals for good. The context ends on the first
// request to quit, and a second one kills the process.
//
// On Ctrl-Z it calls suspend, which must give up whatever others would wait for,
// and then call stop. That returns when the process is continued.
func Listen(suspend func(stop func())) (context.Context, context.CancelCauseFunc) {
	caught := make(chan os.Signal, 4)
	catch(caught, syscall.SIGTSTP, syscall.SIGPIPE) // at the latter the write fails, and the command closes in good order
	go func() {
		for sig := range caught {
			if sig == syscall.SIGTSTP {
				suspend(stopUntilContinued)
			}
		}
	}()
	return UntilQuit(context.Background(), 1)
}

// UntilQuit returns a context that ends at the nth request to quit from now. Until then none kills the process.
func UntilQuit(parent context.Context, nth int) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	caught := make(chan os.Signal, nth)
	catch(caught, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		var sig os.Signal
		for range nth {
			sig = <-caught
		}
		signal.Stop(caught)
		cancel(interrupted(sig.(syscall.Signal)))
	}()
	return ctx, cancel
}

func catch(caught chan<- os.Signal, signals ...os.Signal) {
	for _, sig := range signals {
		if !signal.Ignored(sig) { // as under nohup
			signal.Notify(caught, sig)
		}
	}
}

// stopUntilContinued waits for SIGCONT, since Kill can return before the stop takes effect.
func stopUntilContinued() {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	if syscall.Kill(os.Getpid(), syscall.SIGSTOP) == nil {
		<-continued
	}
}

// NotifyRedraw signals, until stop is called, when the screen must be drawn again:
// its size has changed, or the process is back from Ctrl-Z.
func NotifyRedraw() (redraw <-chan os.Signal, stop func()) {
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGWINCH, syscall.SIGCONT)
	return caught, func() { signal.Stop(caught) }
}
