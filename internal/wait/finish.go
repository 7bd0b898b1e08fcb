package wait

import (
	"context"
	"errors"
)

// ErrFinish, as the cause with which its context is cancelled, makes a live
// query report the commits so far before it ends.
var ErrFinish = errors.New("finish")

// Finishing reports whether ctx was cancelled with [ErrFinish].
func Finishing(ctx context.Context) bool { return errors.Is(context.Cause(ctx), ErrFinish) }

// UntilFinished returns a context that ends with ctx, unless ctx is [Finishing].
func UntilFinished(ctx context.Context) (context.Context, context.CancelFunc) {
	reads, cancelDeadline := context.WithoutCancel(ctx), func() {}
	if deadline, ok := ctx.Deadline(); ok {
		reads, cancelDeadline = context.WithDeadline(reads, deadline)
	}
	reads, cancel := context.WithCancel(reads)
	stop := context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.Canceled) && !Finishing(ctx) {
			cancel()
		}
	})
	return reads, func() {
		stop()
		cancel()
		cancelDeadline()
	}
}
