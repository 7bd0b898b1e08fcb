package writer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/lockmgr"
)

// makeDurable follows each transaction, once the writer lock is let go.
func (w *Writer) makeDurable(all ...adapter.Committed) error {
	err := w.file.Settle(all...)
	if err == nil && slices.ContainsFunc(all, func(c adapter.Committed) bool { return c.CheckpointDue }) {
		w.checkpointDue.Notify()
	}
	return err
}

// runCheckpoints keeps checkpoints off the path of commits.
func (w *Writer) runCheckpoints() {
	for {
		select {
		case <-w.closed:
			return
		case <-w.checkpointDue:
		}
		// If it fails, SQLite's own checkpoint follows at twice the length.
		_ = w.file.Checkpoint(w.besideCommits, func(pass func() error) error { return w.locked(context.Background(), pass) })
	}
}

// checkpointLock is held for the part of a checkpoint that runs beside commits.
// SQLite does not wait for its own: an application's checkpoint would do nothing meanwhile.
const checkpointLock = "checkpoint"

// besideCommits runs that part, unless another process is at it.
func (w *Writer) besideCommits(passes func() error) error {
	select {
	case w.checkpointing <- struct{}{}:
		defer func() { <-w.checkpointing }()
	case <-w.closed:
		return protocol.Closed()
	}
	var lock *lockmgr.Lock
	err := w.dir.Use(func() (err error) { lock, err = w.dir.Locks.TryLock(checkpointLock, lockmgr.Exclusive); return err })
	if err != nil {
		return err
	}
	return errors.Join(passes(), lock.Unlock())
}

// holdOffCheckpoints keeps all members from checkpointing beside commits, until done
// is called. It gives up on one that takes long, as its process may be stopped.
func (w *Writer) holdOffCheckpoints(ctx context.Context) (done func()) {
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var lock *lockmgr.Lock
	if w.dir.Use(func() (err error) { lock, err = w.dir.Locks.Lock(ctx, checkpointLock, lockmgr.Shared); return err }) != nil {
		return func() {}
	}
	return func() { _ = lock.Unlock() } // closing the file lets go in any case
}
