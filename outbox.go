package hostd

import (
	"context"
	"errors"
	"iter"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/adapter/outbox"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wait"
)

// Finer causes of errors in sync, for errors.Is.
var (
	// ErrOutboxFull is the conflict of a write to a scope whose outbox is at its bound.
	ErrOutboxFull = sentinel(protocol.Conflict, protocol.CodeOutboxFull, "the outbox is full")
	// ErrDiscarded is WaitConfirmed's conflict for a commit that left the outbox unconfirmed.
	ErrDiscarded = sentinel(protocol.Conflict, protocol.CodeDiscarded, "the commit was discarded")
)

// OutboxEntry is a transaction in the outbox. Its fields are:
//
//	Scope
//	ID, Version  those of its commit; version 0 is a row from before the binding
//	Created
//	State        "pending" or "blocked"
//	Err          why it is blocked
//	Ops          what goes upstream, each with Kind, Collection, Key, Value, Field and By
type OutboxEntry = protocol.OutboxEntry

// KeptAside is a row of the upstream that this database does not show. Its
// fields are Scope, Collection, Key, Reason, and Text, the document as it came.
type KeptAside = protocol.KeptAside

// Outbox streams the unconfirmed transactions of a scope, or with "" of all, in order.
func (db *DB) Outbox(ctx context.Context, scope string) iter.Seq2[OutboxEntry, error] {
	return streamScope(ctx, db, scope, outbox.List)
}

// KeptAside streams the rows kept aside in a scope, or with "" in all.
func (db *DB) KeptAside(ctx context.Context, scope string) iter.Seq2[KeptAside, error] {
	return streamScope(ctx, db, scope, outbox.KeptAside)
}

func streamScope[T any](ctx context.Context, db *DB, scope string, each func(context.Context, *adapter.Conn, string, func(T) bool) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		if err := db.member.File.Snapshot(ctx, func(c *adapter.Conn, _ int64) error {
			if _, err := outbox.Scope(c, scope); scope != "" && err != nil {
				return err
			}
			return each(ctx, c, scope, func(value T) bool { return yield(value, nil) })
		}); err != nil {
			var none T
			yield(none, err)
		}
	}
}

// OutboxSelection chooses transactions in the outbox: those with the given commit
// ids, or all that are blocked.
type OutboxSelection struct {
	IDs     []string `json:"ids"`
	Blocked bool     `json:"blocked"`
	// Scope, unless empty, leaves out all others.
	Scope string `json:"scope"`
}

func (db *DB) changeOutbox(ctx context.Context, which OutboxSelection, change func(*adapter.Tx) (int, error)) (count int, err error) {
	if which.Blocked == (len(which.IDs) > 0) {
		return 0, protocol.Errorf(protocol.Invalid, "choose transactions either by their ids or as all that are blocked")
	}
	if err := db.updateSync(ctx, func(tx *adapter.Tx) (err error) {
		if _, err := outbox.OnScope(tx, which.Scope); which.Scope != "" && err != nil {
			return err
		}
		count, err = change(tx)
		return err
	}); err != nil {
		return 0, err
	}
	return count, nil
}

// RetryOutbox sends blocked transactions again as they are, and returns how many it
// chose. Those that waited only for them follow.
func (db *DB) RetryOutbox(ctx context.Context, which OutboxSelection) (int, error) {
	return db.changeOutbox(ctx, which, func(tx *adapter.Tx) (int, error) { return outbox.Retry(tx, which.Scope, which.IDs, false) })
}

// ForceOutbox is RetryOutbox without the preconditions, so that this machine's writes win:
// ifVersion is dropped, and an insert becomes a put.
func (db *DB) ForceOutbox(ctx context.Context, which OutboxSelection) (int, error) {
	return db.changeOutbox(ctx, which, func(tx *adapter.Tx) (int, error) { return outbox.Retry(tx, which.Scope, which.IDs, true) })
}

// DiscardOutbox takes transactions out of the outbox, rolls their rows back in a
// commit that watchers hear of, and returns how many it chose. Those that waited
// only for them go up. One that may have reached the upstream is a conflict.
func (db *DB) DiscardOutbox(ctx context.Context, which OutboxSelection) (int, error) {
	return db.changeOutbox(ctx, which, func(tx *adapter.Tx) (int, error) { return outbox.Discard(tx, which.Scope, which.IDs) })
}

// WaitConfirmed waits until the upstream has applied the commit of a version,
// from its receipt. It is a conflict, with the upstream's code, if the commit is
// blocked or was discarded. A commit to no synced collection needs no waiting.
// A timeout here undoes nothing: the commit stays in the outbox.
func (db *DB) WaitConfirmed(ctx context.Context, version int64) error {
	ctx, cancel := wait.Bounded(ctx)
	defer cancel()
	if head, err := db.Version(ctx); err != nil {
		return err
	} else if version < 1 || version > head {
		return protocol.Errorf(protocol.NotFound, "there is no commit of version %d", version)
	}
	waitsIn := func() (string, error) {
		return read(ctx, db, func(c *adapter.Conn) (string, error) { return outbox.Unconfirmed(c, version) })
	}
	scope, err := waitsIn()
	if scope == "" || err != nil {
		return err
	}
	_, err = db.awaitScope(ctx, scope, func(s protocol.Scope) (bool, error) {
		if scope, err := waitsIn(); scope == "" || err != nil {
			return true, err
		}
		return false, whyStopped(s)
	})
	if errors.Is(err, ErrNotFound) { // the scope was unbound
		_, err = waitsIn()
	}
	return err
}
