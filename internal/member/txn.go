package member

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/query"
	"github.com/hostd/hostd/writer"
)

// Txn is a user's transaction on collections, which becomes one commit. It is safe for concurrent use.
type Txn struct {
	member *Member
	id     string

	mu sync.Mutex // guards the fields below, and the use of tx
	tx *writer.Tx
	// over is why nothing more can be done in it. It has been rolled back then, or committed.
	over              error
	wrote, addedIndex bool
}

var errTxnEnded = protocol.Errorf(protocol.Invalid, "the transaction has ended")

// RunTxn runs work under the writer lock, and commits unless it or a write in it has failed.
func (m *Member) RunTxn(ctx context.Context, work func(*Txn) error) error {
	if m.ReadOnly() {
		return errReadOnly
	}
	tx, err := m.writer.Begin(ctx, nil)
	if err != nil {
		return protocol.Typed(err)
	}
	tx.Interactive()
	t := &Txn{member: m, id: protocol.GeneratedID(rand.Int64(), 1), tx: tx}
	defer t.abort(errTxnEnded)
	for _, bound := range []context.Context{ctx, m.life} { // so that a stuck caller holds nobody up past them
		defer context.AfterFunc(bound, func() { t.abort(t.whyEnded(ctx)) })()
	}
	if err := work(t); err != nil {
		return err
	}
	return t.commit(ctx)
}

func (t *Txn) whyEnded(ctx context.Context) error {
	if t.member.life.Err() != nil {
		return protocol.Closed()
	}
	return protocol.Typed(ctx.Err())
}

func (t *Txn) abort(why error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.end(why)
}

// end is called with t.mu held.
func (t *Txn) end(why error) {
	t.over = cmp.Or(t.over, why)
	t.tx.Rollback()
}

func (t *Txn) commit(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := cmp.Or(t.over, t.whyEnded(ctx)); err != nil || !t.wrote {
		return err
	}
	t.over = errTxnEnded
	err := t.tx.Do(func(tx *adapter.Tx) error { return tx.Log(t.id) })
	if err == nil {
		err = t.tx.Commit()
	}
	if errors.Is(err, protocol.ErrUnknownOutcome) {
		unknown := protocol.Errorf(protocol.UnknownOutcome, "%w; if the transaction was committed, the id %s has a receipt", err, t.id)
		unknown.ID = t.id
		return unknown
	} else if err != nil {
		return t.member.file.Explain(err)
	}
	return nil
}

// Apply adds ops to the commit. If they are refused once they have begun to apply, the transaction ends.
func (t *Txn) Apply(ctx context.Context, ops []protocol.Op, options CommitOptions) (protocol.Receipt, error) {
	request, err := t.member.Request(ctx, ops, options)
	if err != nil {
		return protocol.Receipt{}, err
	} else if request.HasSQL() || request.Chosen {
		return protocol.Receipt{}, protocol.Errorf(protocol.Invalid, "a write in a transaction can have neither sql nor an id of its own")
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := cmp.Or(t.over, t.whyEnded(ctx)); err != nil {
		return protocol.Receipt{}, err
	}
	var outcome protocol.Outcome
	if err = t.tx.CheckFences(ctx); err == nil {
		err = t.tx.Do(func(tx *adapter.Tx) (err error) {
			deadline, _ := ctx.Deadline()
			tx.GiveUpAt(deadline)
			defer tx.GiveUpAt(time.Time{})
			outcome.Version = tx.NextVersion()
			outcome.Results, err = tx.ApplyPart(request)
			return err
		})
	}
	if err != nil {
		t.end(t.member.file.Explain(err))
		return protocol.Receipt{}, t.over
	}
	t.wrote = true
	t.addedIndex = t.addedIndex || slices.ContainsFunc(ops, func(op protocol.Op) bool { return op.Kind == protocol.OpIndex })
	return outcome.Receipt(t.id)
}

// AddedIndex reports whether any of its ops has.
func (t *Txn) AddedIndex() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.addedIndex
}

// Snapshot runs reads that see the transaction's writes. version is the last before it.
func (t *Txn) Snapshot(ctx context.Context, read func(c *adapter.Conn, version int64) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := cmp.Or(t.over, t.whyEnded(ctx)); err != nil {
		return err
	}
	return t.tx.Do(func(tx *adapter.Tx) error {
		err := tx.Reading(func(c *adapter.Conn) error { return read(c, tx.NextVersion()-1) })
		if err == nil {
			return nil
		}
		explained := t.member.file.Explain(err)
		if !errors.Is(explained, protocol.ErrInvalid) { // SQLite may have undone some of it
			t.end(explained)
		}
		return explained
	})
}

// Read is Snapshot for one that needs no version.
func (t *Txn) Read(ctx context.Context, read func(*adapter.Conn) error) error {
	return t.Snapshot(ctx, func(c *adapter.Conn, _ int64) error { return read(c) })
}

// Query is as [Member.Query].
func (t *Txn) Query(ctx context.Context, collection string, q query.Query) (rows []protocol.Row, version int64, err error) {
	err = t.Snapshot(ctx, func(c *adapter.Conn, at int64) error {
		version = at
		return c.Query(ctx, collection, q, func(row protocol.Row) bool {
			rows = append(rows, row)
			return true
		})
	})
	return rows, version, err
}
