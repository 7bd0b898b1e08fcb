package adapter

import (
	"database/sql/driver"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/query"
)

func document(size int) json.RawMessage {
	return json.RawMessage(`{"a":"` + strings.Repeat("x", size) + `"}`)
}

func TestATransactionKeepsOnlyTheChangesThatCanBeAnnounced(t *testing.T) {
	s := newSender(t, Settings{})
	tx, err := s.conn.Begin()
	s.check(err)
	for range 8 {
		s.check(errors.Join(tx.PutRow("c", "k", document(200<<10)), tx.Log("id")))
	}
	committed, err := tx.Commit()
	entries := committed.Entries
	s.check(err)
	kept := 0
	for _, entry := range entries {
		kept += len(entry.Changes)
	}
	if len(entries) != 8 || kept > protocol.MaxAnnounced || protocol.EntriesSize(entries[7:]) <= protocol.MaxAnnounced {
		t.Errorf("%d entries hold %d bytes, and the last counts as %d", len(entries), kept, protocol.EntriesSize(entries[7:]))
	}
}

func TestAListOfChangesInPiecesIsLoggedWhole(t *testing.T) {
	s := newSender(t, Settings{})
	s.transact(func(tx *Tx) error {
		return errors.Join(tx.PutRow("c", "a", document(pieceBytes)), tx.PutRow("c", "b", document(pieceBytes)), tx.DeleteRow("c", "a"), tx.Log("id"))
	})
	entries, err := s.conn.Entries(0)
	s.check(err)
	commit, err := entries[0].Commit()
	s.check(err)
	if c := commit.Changes; len(c) != 3 || string(c[1].Value) != string(document(pieceBytes)) || c[2].Op != protocol.OpDelete {
		t.Errorf("the log has %.200v", c)
	}
}

func TestAResendFindsTheReceiptOfACommitThatResetTheLog(t *testing.T) {
	s := newSender(t, Settings{})
	r, err := NewRequest("", []protocol.Op{{Kind: protocol.OpIncr, Collection: "c", Key: "k", Field: "n"}})
	s.check(err)
	r.ID, r.Sender, r.Seq = protocol.GeneratedID(1, 1), 1, 1
	s.transact(func(tx *Tx) error {
		tx.LimitChanges(1)
		_, err := tx.Apply(t.Context(), r)
		return err
	})
	if resent := s.send(1, 1, 0, time.Now()); resent.Version != 1 || resent.Results != "[1]" {
		t.Errorf("the resend gave %+v", resent)
	}
}

func TestARequestOfManyStepsEndsOnceItIsOverdue(t *testing.T) {
	s := newSender(t, Settings{})
	s.transact(func(tx *Tx) error {
		tx.overdue = time.Now().Add(-time.Second)
		if _, err := tx.applyOps(t.Context(), []protocol.Op{{Kind: protocol.OpTruncate, Collection: "c"}}); !errors.Is(err, protocol.ErrTimeout) {
			t.Errorf("got %v", err)
		}
		return nil
	})
}

func TestADeleteTakesItsKeysAPageAtATime(t *testing.T) {
	s := newSender(t, Settings{})
	s.transact(func(tx *Tx) error {
		s.check(tx.Do(`WITH RECURSIVE n(i) AS (VALUES(1) UNION ALL SELECT i + 1 FROM n WHERE i < 36)
			INSERT INTO hostd_rows SELECT 'c', printf('%.1000000c%d', 'k', i), 1, NULL, json_object('n', i) FROM n`))
		op := &protocol.Op{Kind: protocol.OpDelete, Collection: "c", Where: json.RawMessage(`"n > 1"`)}
		filter, err := op.Filter()
		s.check(err)
		if keys, more, err := tx.selectKeys("c", query.Query{Where: filter}); len(keys) >= 35 || !more {
			t.Errorf("the first page has %d keys, %v", len(keys), err)
		}
		tx.DropChanges()
		count, err := tx.deleteSelected(op)
		if string(count) != "35" {
			t.Errorf("it deleted %s rows", count)
		}
		return err
	})
}

func TestALargeRequestIsLeftToItsSender(t *testing.T) {
	for size, want := range map[int]bool{100: true, maxForwarded: false} {
		r := &protocol.Request{Ops: []protocol.Op{{Kind: protocol.OpPut, Value: document(size)}}}
		if got := CommittableBy(r, Capabilities(false)); got != want {
			t.Errorf("a request of %d bytes goes to the leader: %v", size, got)
		}
	}
}

func TestAStatementWithLargeArgumentsIsNotKept(t *testing.T) {
	s := newSender(t, Settings{})
	conn, err := s.conn.file.ConnectSQL(SQLSetup{}, SQLUse{Confined: true})
	s.check(err)
	const text = `SELECT length(?)`
	statement, err := conn.Prepare(text)
	s.check(err)
	_, err = statement.Run(t.Context(), bind(nil, []driver.Value{make([]byte, maxKeptBytes+1)}), func(Rows) error { return nil })
	s.check(err)
	if statement.Release(); conn.Cached(text) != nil {
		t.Error("it is kept, with the buffer of its arguments")
	}
}
