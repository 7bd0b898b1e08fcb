package outbox

import (
	"database/sql/driver"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/jsondoc"
	"github.com/hostd/hostd/internal/protocol"
)

// Observe returns the observer that puts a transaction's commits to synced
// collections in the outbox. It is an [adapter.NewObserver].
func Observe(tx *adapter.Tx) adapter.Observer { return &capture{tx: tx} }

// capture gathers what the commit under way does to synced collections. It
// writes nothing until the commit is sure to apply, but see keepBefore, and
// refuses an op with a key before that op has written.
type capture struct {
	tx *adapter.Tx

	scope  string
	local  *protocol.Op // one that is outside any scope
	writes []protocol.Write
	// migration is set if the commit is one of a synced collection.
	migration *schemaChange
	// before has each row as the commit found it, and held is their size.
	before map[protocol.RowID][]byte
	held   int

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
	protocol.OpDelete: replayed, protocol.OpTruncate: replayed, protocol.OpUpdate: replayed, protocol.OpCheck: replayed,
	protocol.OpMeta: localOnly, protocol.OpIndex: localOnly, protocol.OpDropIndex: localOnly, protocol.OpEnqueue: localOnly, protocol.OpQueue: localOnly,
	protocol.OpUndo: localOnly, // it names local versions; the ops that it becomes are replayed
}

// Op implements adapter.Observer. The upstream gets ops, not the rows that result,
// so that the patches and increments of several machines add up.
func (c *capture) Op(op *protocol.Op) error {
	c.deleting = false
	if !c.tx.HasScopes() || treatments[op.Kind] == localOnly {
		return nil
	} else if op.Kind == protocol.OpSchema {
		return c.beginMigration(op)
	}
	synced, err := c.enterScope(op)
	switch {
	case !synced || err != nil:
		return err
	case treatments[op.Kind] == refused:
		return protocol.Errorf(protocol.Invalid, "the op %q cannot be synced, and %q is bound to the scope %q", op.Kind, op.Collection, c.scope)
	case op.TTLMs != nil:
		return protocol.Errorf(protocol.Invalid, "rows of %q cannot expire, as it is bound to the scope %q", op.Collection, c.scope)
	case op.Kind == protocol.OpUpdate: // a patch with ifExists follows for each row
		return nil
	case op.Key == "":
		// The upstream is told to delete the rows seen here, not any that others have added since.
		c.deleting = true
		return nil
	}
	w := protocol.Write{Kind: op.Kind, Collection: op.Collection, Key: op.Key, Value: op.Value, Field: op.Field}
	if op.By != "" {
		w.By = []byte(op.By)
	}
	row, err := c.tx.Row(op.Collection, op.Key)
	if err != nil {
		return err
	}
	// Builds of the first release may be the ones to send it, and know only this guard, and no unset.
	if op.IfVersion != nil || op.IfExists || len(op.Unset) > 0 {
		w.If = jsondoc.Fingerprint(row.Value)
	}
	if len(op.Unset) > 0 {
		if w.Value, err = protocol.Patch(row.Value, op.Value, op.Unset...); err != nil {
			return err
		}
		w.Kind = protocol.OpPut
	}
	return c.add(w, row.Value)
}

// WantsRows implements adapter.Observer. A rebase changes rows with no op, and so is not captured.
func (c *capture) WantsRows(string) bool { return c.deleting }

// IgnoresPuts implements adapter.Observer.
func (c *capture) IgnoresPuts(string) bool { return !c.tx.HasScopes() }

// Row implements adapter.Observer.
func (c *capture) Row(collection string, before, _ protocol.Row) error {
	return c.add(protocol.Write{Kind: protocol.OpDelete, Collection: collection, Key: before.Key}, before.Value)
}

// Drop implements adapter.Observer.
func (c *capture) Drop() { *c = capture{tx: c.tx} }

// enterScope reports whether op's collection is synced, and keeps a commit within one scope.
func (c *capture) enterScope(op *protocol.Op) (bool, error) {
	info, err := c.tx.Collection(op.Collection)
	switch {
	case err != nil:
		return false, err
	case info.Scope == "" && op.Kind == protocol.OpCheck: // it writes nothing, and is decided here
	case info.Scope == "":
		c.local = op
	case c.scope == "":
		r, err := c.tx.QueryRow(`SELECT entries - adopted >= max_count, max_bytes - bytes, blocked FROM hostd_scopes WHERE name = ?`, info.Scope)
		if r == nil {
			return false, err
		}
		c.scope, c.full, c.room, c.blocked = info.Scope, r.Int(0) != 0, r.Int(1), r.Int(2) > 0
		c.before = map[protocol.RowID][]byte{}
	case c.scope != info.Scope:
		return false, protocol.Errorf(protocol.Invalid, "a commit may touch one synced scope, not both %q and %q: split it", c.scope, info.Scope)
	}
	switch {
	case c.scope == "" || c.local == nil:
		return info.Scope != "", nil
	case c.local.Kind == protocol.OpSQL:
		return false, protocol.Errorf(protocol.Invalid, "a commit to the synced scope %q cannot also hold sql: split it", c.scope)
	}
	return false, protocol.Errorf(protocol.Invalid, "a commit to the synced scope %q cannot also write the local collection %q: split it", c.scope, c.local.Collection)
}

// add captures a write to a row whose value is before, if the outbox has room.
func (c *capture) add(w protocol.Write, before []byte) error {
	const overhead = 48
	c.size += int64(overhead + len(w.Collection) + len(w.Key) + len(w.Value) + len(w.Field) + len(w.By))
	if c.size > protocol.MaxCommit {
		return protocol.Errorf(protocol.Invalid, "a synced commit lists each row that it deletes, and this one is past the limit of 64 MiB: split it")
	}
	if c.full || c.size > c.room {
		return protocol.Coded(protocol.Conflict, protocol.CodeOutboxFull,
			"the outbox of the scope %q is full: sync it, or see `hostd outbox` for what is blocked", c.scope)
	}
	if err := checkSyncable("key", w.Key); err != nil {
		return err
	}
	c.writes = append(c.writes, w)
	return c.keepBefore(w.Row(), before)
}

const keepConfirmedSQL = `INSERT OR IGNORE INTO hostd_confirmed VALUES(?4, ?1, ?2, NULL, CAST(?5 AS TEXT))`

// keepBefore notes a row as the commit found it. Past maxHeld it stores the value
// at once. That is never so for the first row, and a commit of several can be undone.
func (c *capture) keepBefore(row protocol.RowID, value []byte) error {
	if _, seen := c.before[row]; seen {
		return nil
	}
	if c.held <= maxHeld {
		c.before[row], c.held = value, c.held+len(value)
		return nil
	}
	c.before[row] = nil
	return c.tx.Do(keepConfirmedSQL, row.Collection, row.Key, nil, c.scope, blobOrNull(value))
}

// Log implements adapter.Observer. It puts what was captured in the outbox.
func (c *capture) Log(commit protocol.Entry) error {
	defer c.Drop()
	if c.migration != nil {
		if err := c.logMigration(*c.migration); err != nil {
			return err
		}
	} else if err := c.guardFollower(); err != nil {
		return err
	}
	if len(c.writes) == 0 {
		return nil
	}
	ops, err := protocol.Marshal(c.writes)
	if err != nil {
		return err
	}
	seq, blocked := commit.Version, false
	for row, before := range c.before {
		if c.blocked && !blocked {
			if blocked, err = blockedBefore(c.tx, row, seq); err != nil {
				return err
			}
		}
		if err := c.tx.DoAll([]driver.Value{row.Collection, row.Key, seq, c.scope, blobOrNull(before)},
			`INSERT INTO hostd_outbox_rows VALUES(?1, ?2, ?3)`, keepConfirmedSQL); err != nil {
			return err
		}
	}
	var code, message driver.Value
	if blocked {
		code, message = protocol.CodeDepends, dependsMessage
	}
	return c.tx.DoAll([]driver.Value{c.scope, blocked, c.size, seq, time.Now().UnixMilli(), commit.ID, code, message, []byte(ops)},
		`INSERT INTO hostd_outbox VALUES(?4, ?1, ?2, 0, ?3, ?5, `+ticketSQL+`?4, ?6, ?7, ?8, CAST(?9 AS TEXT))`,
		`UPDATE hostd_scopes SET entries = entries + 1, blocked = blocked + ?2, bytes = bytes + ?3 WHERE name = ?1`)
}
