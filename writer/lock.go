package writer

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/rundir"
	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/internal/wait"
)

// flockTimeout is how long a writer waits for the flock alone. After that it
// also tries SQLite's lock, in case the flock's holder is stopped between
// transactions.
const flockTimeout = 250 * time.Millisecond

// busyBackoff paces the tries for SQLite's lock, for which there is no queue.
// It is busy only when an outside client writes, or a flock was passed over.
var busyBackoff = wait.Backoff{First: 100 * time.Microsecond, Max: 10 * time.Millisecond}

func newFairLock(dir *rundir.Dir) *system.FairLock {
	open := func(path string) (*os.File, error) { return dir.OpenFile(path, os.O_RDONLY) }
	return system.NewFairLock(filepath.Join(dir.LocksPath(), "writer.lock"), filepath.Join(dir.LocksPath(), "writer-gate.lock"), open)
}

// lock takes the writer lock and calls start, which takes SQLite's, until that
// is not busy. If it succeeds, the caller must unlock.
func (w *Writer) lock(ctx context.Context, start func() error) error {
	select {
	case w.mutex <- struct{}{}:
	case <-ctx.Done():
		return w.waitError(ctx.Err())
	case <-w.closed:
		return protocol.Closed()
	}
	if err := w.lockAcrossProcesses(ctx, start); err != nil {
		w.unlock()
		return err
	}
	w.writing.Store(true)
	return nil
}

// lockAcrossProcesses is the part of lock that waits for other processes.
func (w *Writer) lockAcrossProcesses(ctx context.Context, start func() error) error {
	var granted <-chan struct{}
	var pause time.Duration
	if !w.flock.Try() {
		var since time.Time
		granted, since = w.flock.Request()
		pause = flockTimeout - time.Since(since)
	}
	for retry := 0; ; pause, retry = busyBackoff.Delay(retry), retry+1 {
		if pause > 0 { // not wait.Sleep: the flock, a Pause and Close each end the pause too
			select {
			case <-granted:
				granted = nil
			case <-time.After(pause):
			case resumed := <-w.standBack: // a stopped process must not be handed the lock
				w.flock.Release()
				select {
				case <-resumed:
					return w.lockAcrossProcesses(ctx, start)
				case <-w.closed:
					return protocol.Closed()
				}
			case <-ctx.Done():
				return w.waitError(ctx.Err())
			case <-w.closed:
				return protocol.Closed()
			}
		}
		if err := start(); err == nil {
			return nil
		} else if !adapter.Busy(err) {
			return w.file.Explain(err)
		}
	}
}

// tryLock is lock for a caller that must not wait.
func (w *Writer) tryLock(start func() error) bool {
	select {
	case w.mutex <- struct{}{}:
	default:
		return false
	}
	if w.flock.Try() && start() == nil {
		w.writing.Store(true)
		return true
	}
	w.unlock()
	return false
}

func (w *Writer) unlock() {
	w.writing.Store(false)
	if o := w.txOwner.Swap(nil); o != nil {
		close(o.ended)
	}
	w.flock.Release()
	<-w.mutex
}

// lockWithDeadline is lock for a caller of the member's own, with its default deadline.
func (w *Writer) lockWithDeadline(ctx context.Context, start func() error) error {
	if err := cmp.Or(ctx.Err(), w.CheckNotNested(ctx)); err != nil {
		return protocol.AsError(err)
	}
	ctx, cancel := wait.Bounded(ctx)
	defer cancel()
	return w.lock(ctx, start)
}
