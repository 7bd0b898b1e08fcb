package writer

import (
	"context"
	"slices"

	"github.com/hostd/hostd/adapter"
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
		_ = w.file.Checkpoint(func(pass func() error) error { return w.locked(context.Background(), pass) })
	}
}
