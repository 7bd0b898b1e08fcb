package writer

import (
	"context"
	"errors"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
)

// Tx is a write transaction. It holds the writer lock until it ends.
type Tx struct {
	tx     *adapter.Tx
	writer *Writer // nil once the transaction has ended
}

// Begin is the door to a write transaction: it waits for the writer lock, begins
// on conn, or on the writer's own connection if that is nil, and checks the
// fences of ctx. Otherwise ctx bounds only the wait.
func (w *Writer) Begin(ctx context.Context, conn *adapter.Conn) (*Tx, error) {
	t := &Tx{writer: w}
	if err := w.lockWithDeadline(ctx, func() (err error) {
		t.tx, err = w.beginFenced(ctx, conn)
		return err
	}); err != nil {
		return nil, err
	}
	return t, nil
}

// beginFenced is called under the writer lock. Its error may be Busy.
func (w *Writer) beginFenced(ctx context.Context, conn *adapter.Conn) (tx *adapter.Tx, err error) {
	if conn == nil {
		tx, err = w.begin(false)
	} else {
		tx, err = conn.Begin()
	}
	if err != nil {
		return nil, err
	}
	if err := tx.CheckFences(w.Fences(ctx)...); err != nil {
		tx.Rollback()
		return nil, err
	}
	return tx, nil
}

// CheckFences checks the fences of a context other than Begin's, such as that
// of one statement. No term can end while the transaction is open.
func (t *Tx) CheckFences(ctx context.Context) error { return t.tx.CheckFences(t.writer.Fences(ctx)...) }

// KeepBaseline is [adapter.Tx.KeepBaseline].
func (t *Tx) KeepBaseline() { t.tx.KeepBaseline() }

// Do runs a step of the transaction.
func (t *Tx) Do(step func(*adapter.Tx) error) error { return step(t.tx) }

// Commit ends the transaction, flushes it, and announces the commits that it logged. The
// tables that users' statements wrote in it make one more.
func (t *Tx) Commit() error {
	defer t.Rollback()
	if err := t.tx.LogTables(); err != nil {
		return err
	}
	w := t.writer
	t.writer = nil
	committed, err := w.finish(t.tx)
	w.unlock()
	if err == nil {
		err = w.makeDurable(committed)
	}
	if err == nil && len(committed.Entries) > 0 {
		w.config.Done(nil, committed.Entries)
	}
	if errors.Is(err, adapter.ErrUncertain) {
		return protocol.Errorf(protocol.UnknownOutcome, "outcome unknown: %w", err)
	}
	return err
}

// Rollback ends the transaction if it has not ended.
func (t *Tx) Rollback() {
	if w := t.writer; w != nil {
		t.writer = nil
		t.tx.Rollback()
		w.unlock()
	}
}

// Update runs change between Begin and Commit, on the writer's own connection.
func (w *Writer) Update(ctx context.Context, change func(*adapter.Tx) error) error {
	t, err := w.Begin(ctx, nil)
	if err != nil {
		return err
	}
	defer t.Rollback()
	if err = change(t.tx); err == nil {
		err = t.Commit()
	}
	if err != nil {
		return w.file.Explain(err)
	}
	return nil
}

// Maintain runs a statement that SQLite allows in no transaction, such as VACUUM,
// under the writer lock, and again while it is busy. The fences of ctx can only
// be checked just before it, so it must be one that changes no data.
func (w *Writer) Maintain(ctx context.Context, statement func() error) error {
	defer w.holdOffCheckpoints(ctx)()
	err := w.locked(ctx, func() error {
		if len(w.Fences(ctx)) > 0 {
			tx, err := w.beginFenced(ctx, nil)
			if err != nil {
				return err
			}
			tx.Rollback()
		}
		return statement()
	})
	if err != nil {
		return err
	}
	return w.Flush()
}

// Flush makes durable what a connection has committed outside a [Tx].
func (w *Writer) Flush() error {
	if err := w.file.Flush(); err != nil {
		return protocol.Errorf(protocol.UnknownOutcome, "outcome unknown: %w", w.file.Explain(err))
	}
	return nil
}

// Create makes the file and its tables if they are missing. Until then there is no term to check.
func (w *Writer) Create(ctx context.Context) error { return w.locked(ctx, w.file.Create) }

func (w *Writer) locked(ctx context.Context, write func() error) error {
	err := w.lockWithDeadline(ctx, write)
	if err == nil {
		w.unlock()
	}
	return err
}
