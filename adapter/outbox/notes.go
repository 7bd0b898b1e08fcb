package outbox

import (
	"cmp"
	"context"
	"database/sql/driver"
	"fmt"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
)

// These tables have what the first release does not know of a scope. It leaves them behind when it
// unbinds one, so their rows go by the binding, which is never the same again.
const (
	notesTable  = "hostd_scope_notes"
	notesSchema = `
CREATE TABLE hostd_scope_notes(binding INTEGER PRIMARY KEY, strict INTEGER, machine TEXT, edition INTEGER);
CREATE TABLE hostd_outbox_schemas(
	binding INTEGER NOT NULL, collection TEXT NOT NULL, seq INTEGER NOT NULL, old INTEGER NOT NULL, "from" INTEGER, "to" INTEGER, base INTEGER,
	PRIMARY KEY(binding, collection, seq)) WITHOUT ROWID;
CREATE TABLE hostd_unchecked_schemas(binding INTEGER NOT NULL, collection TEXT NOT NULL, PRIMARY KEY(binding, collection)) WITHOUT ROWID;
CREATE TABLE hostd_outbox_held(binding INTEGER NOT NULL, seq INTEGER NOT NULL, PRIMARY KEY(binding, seq)) WITHOUT ROWID`
)

// readNotes completes a scope.
func readNotes(c *adapter.Conn, s *protocol.Scope) (hasTables bool, err error) {
	s.Machine = fmt.Sprintf("%016x", uint64(s.Binding))
	if hasTables, err = c.HasTable(notesTable); !hasTables {
		return false, err
	}
	r, err := c.QueryRow(`SELECT strict, machine, edition FROM hostd_scope_notes WHERE binding = ?`, s.Binding)
	if r != nil {
		s.Strict, s.Machine, s.Edition = r.Int(0) != 0, cmp.Or(r.Text(1), s.Machine), r.Int(2)
	}
	return true, err
}

// note runs statements on those tables, with the binding as ?1 and args from ?2.
func (s *ScopeTx) note(args []driver.Value, statements ...string) error {
	if !s.hasNotes {
		if err := s.tx.CreateTables(context.Background(), notesSchema); err != nil {
			return err
		}
		s.hasNotes = true
	}
	return s.tx.DoAll(append([]driver.Value{s.Stored.Binding}, args...), statements...)
}

// eachNote visits the result of a query on them, whose one argument is the binding.
func (s *ScopeTx) eachNote(query string, visit func(adapter.Record)) error {
	if !s.hasNotes {
		return nil
	}
	return s.tx.QueryEach(context.Background(), query, []driver.Value{s.Stored.Binding}, func(r adapter.Record) bool {
		visit(r)
		return true
	})
}

func (s *ScopeTx) setNote(column string, value driver.Value) error {
	return s.note([]driver.Value{value}, `INSERT INTO hostd_scope_notes(binding, `+column+`) VALUES(?1, ?2) ON CONFLICT DO UPDATE SET `+column+` = ?2`)
}

// SetStrict says whether a blocked transaction holds up all that follow it, or only those on its rows.
func (s *ScopeTx) SetStrict(strict bool) error {
	if s.Stored.Strict == strict {
		return nil
	}
	s.Stored.Strict = strict
	if err := s.setNote("strict", strict); err != nil {
		return err
	}
	return s.release()
}

// noteEdition is for an upstream whose log is known to go on from the cursor.
func (s *ScopeTx) noteEdition(head protocol.Head) error {
	if s.Stored.Edition == head.Edition {
		return nil
	}
	return s.setNote("edition", head.Edition)
}

func (s *ScopeTx) dropNotes() error {
	if !s.hasNotes {
		return nil
	}
	return s.note(nil, `DELETE FROM hostd_scope_notes WHERE binding = ?1`, `DELETE FROM hostd_outbox_schemas WHERE binding = ?1`,
		`DELETE FROM hostd_unchecked_schemas WHERE binding = ?1`, `DELETE FROM hostd_outbox_held WHERE binding = ?1`)
}
