package adapter

import (
	"cmp"
	"context"
	"database/sql/driver"
	"time"

	"github.com/hostd/hostd/internal/jsondoc"
	"github.com/hostd/hostd/internal/protocol"
)

// capture gathers what the commit under way does to synced collections. It
// writes nothing until the commit is sure to apply, and refuses an op before
// that op has written.
type capture struct {
	scope  string
	local  *protocol.Op // one that is outside any scope
	writes []protocol.Write
	// before holds each row as the commit found it.
	before map[protocol.RowID][]byte

	size, room int64
	deleting   bool // the op under way deletes synced rows that it does not name
	full       bool
	blocked    bool // the scope has blocked transactions
}

// treatment is what sync does with a kind of op.
type treatment int

const (
	// refused is for sql and for any kind that is not listed: it could change a
	// synced row without the upstream ever hearing of it.
	refused treatment = iota
	// replayed ops go to the outbox as a protocol.Write for each row.
	replayed
	// localOnly ops change what stays on this machine, so they may go with any commit.
	localOnly
)

var treatments = map[protocol.OpKind]treatment{
	protocol.OpPut: replayed, protocol.OpInsert: replayed, protocol.OpPatch: replayed, protocol.OpIncr: replayed,
	protocol.OpDelete: replayed, protocol.OpTruncate: replayed,
	protocol.OpMeta: localOnly, protocol.OpIndex: localOnly, protocol.OpDropIndex: localOnly,
}

// captureOp is called before op is applied.
func (tx *Tx) captureOp(op *protocol.Op) error {
	tx.capture.deleting = false
	if !tx.syncs || treatments[op.Kind] == localOnly {
		return nil
	}
	synced, err := tx.enterScope(op)
	switch {
	case !synced || err != nil:
		return err
	case treatments[op.Kind] == refused:
		return protocol.Errorf(protocol.Invalid, "the op %q cannot be synced, and %q is bound to the scope %q", op.Kind, op.Collection, tx.capture.scope)
	case op.Key != "":
		w := protocol.Write{Kind: op.Kind, Collection: op.Collection, Key: op.Key, Value: op.Value, Field: op.Field}
		if op.By != "" {
			w.By = []byte(op.By)
		}
		return tx.captureWrite(w, op.IfVersion != nil)
	}
	// The upstream is told to delete the rows seen here, not any that others have added since.
	if tx.capture.deleting = true; op.Kind != protocol.OpTruncate {
		return nil // DeleteRow tells which
	}
	var refusal error
	err = tx.each(context.Background(), `SELECT key FROM hostd_rows WHERE collection = ?`, []driver.Value{op.Collection}, func(r record) bool {
		refusal = tx.captureDelete(op.Collection, r.text(0))
		return refusal == nil
	})
	return cmp.Or(err, refusal)
}

// captureDelete is called before a row is deleted.
func (tx *Tx) captureDelete(collection, key string) error {
	if !tx.capture.deleting {
		return nil
	}
	return tx.captureWrite(protocol.Write{Kind: protocol.OpDelete, Collection: collection, Key: key}, false)
}

// enterScope reports whether op's collection is synced, and keeps a commit within one scope.
func (tx *Tx) enterScope(op *protocol.Op) (bool, error) {
	c := &tx.capture
	facts, err := tx.collection(op.Collection)
	switch {
	case err != nil:
		return false, err
	case facts.scope == "":
		c.local = op
	case c.scope == "":
		r, err := tx.row(`SELECT entries - adopted >= max_count, max_bytes - bytes, blocked FROM hostd_scopes WHERE name = ?`, facts.scope)
		if r == nil {
			return false, err
		}
		c.scope, c.full, c.room, c.blocked = facts.scope, r.int(0) != 0, r.int(1), r.int(2) > 0
		c.before = map[protocol.RowID][]byte{}
	case c.scope != facts.scope:
		return false, protocol.Errorf(protocol.Invalid, "a commit may touch one synced scope, not both %q and %q: split it", c.scope, facts.scope)
	}
	switch {
	case c.scope == "" || c.local == nil:
		return facts.scope != "", nil
	case c.local.Kind == protocol.OpSQL:
		return false, protocol.Errorf(protocol.Invalid, "a commit to the synced scope %q cannot also hold sql: split it", c.scope)
	}
	return false, protocol.Errorf(protocol.Invalid, "a commit to the synced scope %q cannot also write the local collection %q: split it", c.scope, c.local.Collection)
}

func (tx *Tx) captureWrite(w protocol.Write, guarded bool) error {
	const overhead = 48
	c := &tx.capture
	c.size += int64(overhead + len(w.Collection) + len(w.Key) + len(w.Value) + len(w.Field) + len(w.By))
	if c.size > protocol.MaxCommit {
		return protocol.Errorf(protocol.Invalid, "a synced commit lists each row that it deletes, and this one is past the limit of 64 MiB: split it")
	}
	if c.full || c.size > c.room {
		return protocol.Coded(protocol.Conflict, protocol.CodeOutboxFull,
			"the outbox of the scope %q is full: sync it, or see `hostd outbox` for what is blocked", c.scope)
	}
	row, err := tx.Row(w.Collection, w.Key)
	if err := cmp.Or(err, checkSyncable("key", w.Key)); err != nil {
		return err
	}
	if guarded {
		w.If = jsondoc.Fingerprint(row.Value)
	}
	if _, seen := c.before[w.Row()]; !seen {
		c.before[w.Row()] = row.Value
	}
	c.writes = append(c.writes, w)
	return nil
}

// enqueue puts what was captured in the outbox, as the commit under way.
func (tx *Tx) enqueue(id string) error {
	c := tx.capture
	if tx.capture = (capture{}); len(c.writes) == 0 {
		return nil
	}
	ops, err := protocol.Marshal(c.writes)
	if err != nil {
		return err
	}
	seq, blocked := tx.NextVersion(), false
	for row, before := range c.before {
		if c.blocked && !blocked {
			if blocked, err = tx.blockedBefore(row, seq); err != nil {
				return err
			}
		}
		if err := tx.doAll([]driver.Value{row.Collection, row.Key, seq, c.scope, blobOrNull(before)},
			`INSERT INTO hostd_outbox_rows VALUES(?1, ?2, ?3)`,
			`INSERT OR IGNORE INTO hostd_confirmed VALUES(?4, ?1, ?2, NULL, CAST(?5 AS TEXT))`); err != nil {
			return err
		}
	}
	var code, message driver.Value
	if blocked {
		code, message = protocol.CodeDepends, dependsMessage
	}
	return tx.doAll([]driver.Value{c.scope, blocked, c.size, seq, time.Now().UnixMilli(), id, code, message, []byte(ops)},
		`INSERT INTO hostd_outbox VALUES(?4, ?1, ?2, 0, ?3, ?5, `+ticketSQL+`?4, ?6, ?7, ?8, CAST(?9 AS TEXT))`,
		`UPDATE hostd_scopes SET entries = entries + 1, blocked = blocked + ?2, bytes = bytes + ?3 WHERE name = ?1`)
}

func blobOrNull(value []byte) driver.Value {
	if value == nil {
		return nil
	}
	return value
}
