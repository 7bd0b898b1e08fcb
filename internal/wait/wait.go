// Package wait holds the ways in which hostd's goroutines wait: deadlines,
// pauses between retries, wake-ups, and the buffer in front of a slow reader.
// Use these before writing another.
package wait

import (
	"cmp"
	"context"
	"math"
	"time"
)

// DefaultTimeout bounds a wait whose context has no deadline, so that every wait ends.
const DefaultTimeout = 30 * time.Second

// Deadline is the deadline of ctx, or DefaultTimeout from now.
func Deadline(ctx context.Context) time.Time {
	deadline, ok := ctx.Deadline()
	if !ok {
		return time.Now().Add(DefaultTimeout)
	}
	if latest := time.Unix(0, math.MaxInt64); deadline.After(latest) { // a request carries it in nanoseconds
		return latest
	}
	return deadline
}

// Bounded returns a context that ends at [Deadline].
func Bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithDeadline(ctx, Deadline(ctx))
}

// Sleep pauses for d, or until ctx ends, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// For waits until event is closed, or returns the error of ctx. An event that has
// happened counts even if ctx has ended too.
func For(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
	case <-ctx.Done():
	}
	select {
	case <-event:
		return nil
	default:
		return ctx.Err()
	}
}

// Backoff is a schedule of pauses that double from First up to Max. It has no
// state and no clock, so a state machine can use it as a loop does.
type Backoff struct{ First, Max time.Duration }

// Delay is the pause before a retry. The first retry is number 0.
func (b Backoff) Delay(retry int) time.Duration {
	delay := b.First
	for ; retry > 0 && delay < b.Max; retry-- {
		delay *= 2
	}
	return min(delay, b.Max)
}

// Milliseconds rounds a time away from zero, so that a short one is not taken for none.
func Milliseconds(d time.Duration) int64 {
	return d.Milliseconds() + int64(cmp.Compare(d%time.Millisecond, 0))
}
