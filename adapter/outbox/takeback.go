package outbox

import (
	"database/sql/driver"
	"slices"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
)

// A migration that the upstream has rejected is taken back, so that it can run again on the rows as they
// are now. It must not see what was written at the new version meanwhile. So those items are held: they
// stay in the outbox, blocked, but leave hostd_outbox_rows and with that the visible rows.

const heldMessage = "it waits, unseen, until the migration that it followed has run again and is confirmed"

// StaleMigration returns the seq of a collection's migration that must run again, and its scope, which is empty if there is none.
func StaleMigration(c *adapter.Conn, collection string) (scope string, seq int64, err error) {
	if has, err := c.HasTable(notesTable); !has {
		return "", 0, err
	}
	r, err := c.QueryRow(`SELECT s.name, m.seq FROM hostd_scopes s JOIN hostd_outbox_schemas m USING(binding) CROSS JOIN hostd_outbox o USING(seq)
		WHERE collection = ? AND "to" > 0 
			AND (code = '`+protocol.CodeSchema+`' OR base = ? AND NOT sent AND code IS NOT '`+protocol.CodeUnversioned+`') ORDER BY m.seq`, collection, int64(never))
	if r == nil {
		return "", 0, err
	}
	return r.Text(0), r.Int(1), nil
}

// TakeBackStale takes back that migration, if there still is one, in a commit of its own.
func TakeBackStale(tx *adapter.Tx, collection string) error {
	scope, seq, err := StaleMigration(tx.Conn(), collection)
	if err != nil || scope == "" {
		return err
	}
	s, err := OnScope(tx, scope)
	if err != nil {
		return err
	}
	b := s.rebase(maxSwapChanges)
	if err := s.eachItem([]int64{seq}, b.takeBack); err != nil {
		return err
	}
	if err := b.finish(); err != nil {
		return err
	}
	return s.release()
}

// takeBack drops a migration and the collection's later ones, and returns the collection to the version that its confirmed rows have.
func (b *rebase) takeBack(migration *item) error {
	collection := migration.Ops[0].Collection
	pending, err := b.migrations(collection)
	if err != nil {
		return err
	}
	pending = slices.DeleteFunc(pending, func(c schemaChange) bool { return c.seq < migration.seq })
	if len(pending) == 0 {
		return b.drop(migration)
	}
	for _, c := range pending {
		c.to = 0
		if err := b.eachItem([]int64{c.seq}, b.drop); err != nil {
			return err
		}
		if err := b.noteDiscard(c.seq); err != nil {
			return err
		}
		if err := b.noteChange(c); err != nil {
			return err
		}
	}
	if err := b.holdAfter(migration.seq, collection); err != nil {
		return err
	}
	info, err := b.tx.Collection(collection)
	if err != nil {
		return err
	}
	return b.setSchema(collection, info.Schema, pending[0].from)
}

// holdAfter holds the items after seq that write to a collection, and those that build on them.
func (b *rebase) holdAfter(seq int64, collection string) error {
	seqs, err := ints(b.tx, `SELECT seq FROM hostd_outbox WHERE scope = ? AND seq > ? AND (blocked OR NOT sent) ORDER BY seq`, b.name, seq)
	if err != nil {
		return err
	}
	held := map[protocol.RowID]bool{}
	return b.eachItem(seqs, func(e *item) error {
		if !slices.ContainsFunc(e.Ops, func(w protocol.Write) bool { return w.Collection == collection || held[w.Row()] }) {
			return nil
		}
		for _, w := range e.writes() {
			held[w.Row()] = true
		}
		if e.Err == nil || e.Err.Code == protocol.CodeDepends {
			if err := b.mark(e, protocol.Coded(protocol.Conflict, protocol.CodeDepends, heldMessage)); err != nil {
				return err
			}
		}
		if err := b.touchAll(e); err != nil {
			return err
		}
		if err := b.unlink(e); err != nil {
			return err
		}
		return b.note([]driver.Value{e.seq}, `INSERT OR IGNORE INTO hostd_outbox_held VALUES(?1, ?2)`)
	})
}

func (s *ScopeTx) isHeld(e *item) (bool, error) {
	if !s.hasNotes {
		return false, nil
	}
	r, err := s.tx.QueryRow(`SELECT 1 FROM hostd_outbox_held WHERE binding = ? AND seq = ?`, s.Stored.Binding, e.seq)
	return r != nil, err
}

// releaseHeld shows held items again, in order, as far as the upstream has reached their versions.
func (b *rebase) releaseHeld() error {
	var seqs []int64
	if err := b.eachNote(`SELECT seq FROM hostd_outbox_held WHERE binding = ? ORDER BY seq`, func(r adapter.Record) { seqs = append(seqs, r.Int(0)) }); err != nil {
		return err
	}
	released := 0
	for _, seq := range seqs {
		e, err := itemAt(b.tx, seq) // nil if it was discarded
		if e != nil {
			var due bool
			if due, err = b.isDue(e); err == nil && !due {
				break
			} else if err == nil {
				err = b.link(e)
			}
		}
		if err == nil {
			err = b.note([]driver.Value{seq}, `DELETE FROM hostd_outbox_held WHERE binding = ?1 AND seq = ?2`)
		}
		if err != nil {
			return err
		}
		released++
	}
	if released == 0 {
		return nil
	}
	return b.release()
}

func (b *rebase) isDue(e *item) (bool, error) {
	for _, collection := range e.collections() {
		written, err := b.schemaOf(e, collection)
		if err != nil {
			return false, err
		}
		pending, err := b.migrations(collection)
		if err != nil || len(pending) > 0 && pending[0].from < written {
			return false, err
		}
		if info, err := b.tx.Collection(collection); err != nil || info.Schema < written {
			return false, err
		}
	}
	return true, nil
}

// checkNoneHeld guards an unbind, which keeps only what is visible.
func (s *ScopeTx) checkNoneHeld() error {
	held := 0
	if err := s.eachNote(`SELECT count(*) FROM hostd_outbox_held JOIN hostd_outbox USING(seq) WHERE binding = ?`, func(r adapter.Record) { held = int(r.Int(0)) }); err != nil || held == 0 {
		return err
	}
	return protocol.Errorf(protocol.Conflict, "%d transactions of the scope %q wait, unseen, for a migration, and would be lost: migrate and sync, or discard them", held, s.name)
}
