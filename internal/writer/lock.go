package writer

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/rundir"
	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/internal/wait"
)

// flockPatience is how long a writer waits for the flock alone. After that it
// also tries SQLite's lock, in case the flock's holder is stopped between
// transactions.
const flockPatience = 250 * time.Millisecond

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
		return w.gaveUp(ctx.Err())
	case <-w.closed:
		return protocol.Closed()
	}
	err := w.queueFor(ctx, start)
	if err != nil {
		w.unlock()
	}
	return err
}

func (w *Writer) queueFor(ctx context.Context, start func() error) error {
	var granted <-chan struct{}
	var pause time.Duration
	if !w.flock.Try() {
		var since time.Time
		granted, since = w.flock.Request()
		pause = flockPatience - time.Since(since)
	}
	for retry := 100 * time.Microsecond; ; pause, retry = retry, min(2*retry, 10*time.Millisecond) {
		if pause > 0 {
			select {
			case <-granted:
				granted = nil
			case <-time.After(pause):
			case released := <-w.holds:
				w.flock.Release()
				select {
				case <-released:
					return w.queueFor(ctx, start)
				case <-w.closed:
					return protocol.Closed()
				}
			case <-ctx.Done():
				return w.gaveUp(ctx.Err())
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
		return true
	}
	w.unlock()
	return false
}

func (w *Writer) unlock() {
	if o := w.opener.Swap(nil); o != nil {
		close(o.ended)
	}
	w.flock.Release()
	<-w.mutex
}

func (w *Writer) gaveUp(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return w.Timeout()
	}
	return protocol.AsError(err)
}

// Timeout is the error of a write whose deadline passed before it began.
func (w *Writer) Timeout() *protocol.Error {
	if blame := w.Blame(); blame != "" {
		return protocol.Errorf(protocol.Timeout, "the deadline passed while %s", blame)
	}
	return protocol.Errorf(protocol.Timeout, "the deadline passed")
}

// Blame says which process keeps writers waiting, or "" if none is seen to.
func (w *Writer) Blame() string {
	holders := w.file.Blockers()
	if len(holders) == 0 {
		holders = w.flock.Holders()
	}
	if len(holders) == 0 {
		return ""
	}
	blame := "the write lock was held by " + holders[0].String()
	if holders[0].PID == os.Getpid() {
		blame += ", which has a transaction open"
	}
	return blame
}

// Hold waits until this member is between transactions, and keeps it from
// starting another until release is called.
func (w *Writer) Hold(ctx context.Context) (release func(), err error) {
	released := make(chan struct{})
	select {
	case w.holds <- released:
		return func() { close(released) }, nil
	case w.mutex <- struct{}{}:
		return func() { <-w.mutex }, nil
	case <-ctx.Done():
		return nil, w.gaveUp(ctx.Err())
	}
}

// Locked runs write, which makes its own transaction, under the writer lock. It
// runs it again while its error is Busy.
func (w *Writer) Locked(ctx context.Context, write func() error) error {
	err := w.lockFor(ctx, write)
	if err == nil {
		w.unlock()
	}
	return err
}

// lockFor is lock for a caller of the member's own, with its default deadline.
func (w *Writer) lockFor(ctx context.Context, start func() error) error {
	if err := cmp.Or(ctx.Err(), w.CheckNotNested(ctx)); err != nil {
		return protocol.AsError(err)
	}
	ctx, cancel := wait.Bounded(ctx)
	defer cancel()
	return w.lock(ctx, start)
}

// Update runs change in a transaction of its own, under the writer lock, and
// announces the commits that it logs.
func (w *Writer) Update(ctx context.Context, change func(*adapter.Tx) error) error {
	turn, err := w.Begin(ctx, nil)
	if err != nil {
		return err
	}
	defer turn.Rollback()
	if err := change(turn.Tx); err != nil {
		return w.file.Explain(err)
	}
	switch err := turn.Commit(); {
	case errors.Is(err, adapter.ErrUncertain):
		return protocol.Errorf(protocol.UnknownOutcome, "outcome unknown: %w", err)
	case err != nil:
		return w.file.Explain(err)
	}
	return nil
}

// Turn is a transaction that holds the writer lock until it ends.
type Turn struct {
	Tx     *adapter.Tx
	writer *Writer // nil once the turn has ended
}

// Begin starts a transaction on conn, or on the writer's own if that is nil.
// ctx bounds only the wait for the lock.
func (w *Writer) Begin(ctx context.Context, conn *adapter.Conn) (*Turn, error) {
	turn := &Turn{writer: w}
	if err := w.lockFor(ctx, func() (err error) {
		if conn == nil {
			turn.Tx, err = w.begin(false)
		} else {
			turn.Tx, err = conn.Begin()
		}
		return err
	}); err != nil {
		return nil, err
	}
	return turn, nil
}

// Commit ends the turn. Its errors are those of adapter.Tx.Commit.
func (t *Turn) Commit() error {
	w := t.writer
	t.writer = nil
	entries, err := w.finish(t.Tx)
	w.unlock()
	if len(entries) > 0 {
		w.config.Done(nil, entries)
	}
	return err
}

// Rollback ends the turn if it has not ended.
func (t *Turn) Rollback() {
	if w := t.writer; w != nil {
		t.writer = nil
		t.Tx.Rollback()
		w.unlock()
	}
}
