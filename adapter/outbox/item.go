package outbox

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"database/sql/driver"
	"errors"
	"slices"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
)

// item is a row of hostd_outbox: one local commit that awaits the upstream.
type item struct {
	protocol.OutboxEntry
	seq, size int64
	sent      bool
	ticket    string
	request   []byte
}

const itemSQL = `SELECT seq, scope, blocked, sent, bytes, created_ms, ticket, id, code, message, CAST(ops AS BLOB) FROM hostd_outbox `

func itemOf(r adapter.Record) (*item, error) {
	sum := sha256.Sum256(r.Bytes(10))
	e := &item{seq: r.Int(0), sent: r.Int(3) != 0, size: r.Int(4), ticket: r.Text(6), request: sum[:16]}
	e.OutboxEntry = protocol.OutboxEntry{Scope: r.Text(1), ID: r.Text(7), Version: max(e.seq, 0), Created: time.UnixMilli(r.Int(5)).UTC(), State: "pending"}
	if r.Int(2) != 0 {
		e.State, e.Err = "blocked", protocol.Coded(protocol.Conflict, r.Text(8), "%s", r.Text(9))
	}
	err := jsonv2.Unmarshal(r.Bytes(10), &e.Ops)
	if err == nil && len(e.Ops) == 0 {
		err = errors.New("it has no ops")
	}
	if err != nil {
		return nil, protocol.Errorf(protocol.Failed, "the outbox entry %s is damaged; unbind its scope and bind it again: %w", e.ID, err)
	}
	return e, nil
}

// itemAt returns nil if there is none at seq.
func itemAt(tx *adapter.Tx, seq int64) (*item, error) {
	r, err := tx.QueryRow(itemSQL+`WHERE seq = ?`, seq)
	if r == nil {
		return nil, err
	}
	return itemOf(r)
}

// byRow groups the item's writes by the row they change.
func (e *item) byRow() map[protocol.RowID][]protocol.Write {
	rows := make(map[protocol.RowID][]protocol.Write, len(e.Ops))
	for _, w := range e.writes() {
		rows[w.Row()] = append(rows[w.Row()], w)
	}
	return rows
}

func (e *item) isMigration() bool { return e.Ops[0].Kind == protocol.OpSchema }

// writes are the item's ops on rows.
func (e *item) writes() []protocol.Write {
	if e.isMigration() || e.Ops[0].Kind == protocol.OpAfterSchema {
		return e.Ops[1:]
	}
	return e.Ops
}

func (e *item) collections() (names []string) {
	for i := range e.Ops {
		if !slices.Contains(names, e.Ops[i].Collection) {
			names = append(names, e.Ops[i].Collection)
		}
	}
	return names
}

func newID(prefix string) string { return prefix + strings.ToLower(rand.Text()) }

// insertFirst puts an item before all others. Like those of a binding, it does not count towards the outbox's bounds.
func (s *ScopeTx) insertFirst(e *item) error {
	lowest, err := s.tx.QueryRow(`SELECT min(seq) FROM hostd_outbox`)
	if err != nil {
		return err
	}
	e.seq = min(lowest.Int(0), 0) - 1
	return s.insert(e)
}

// insert adds an item that no commit has captured. Its rows must be rebased.
func (s *ScopeTx) insert(e *item) error {
	ops, err := protocol.Marshal(e.Ops)
	if err != nil {
		return err
	}
	why := cmp.Or(e.Err, &protocol.Error{})
	if err := s.tx.DoAll([]driver.Value{s.name, e.Err != nil, e.seq, e.size, time.Now().UnixMilli(), e.ID, textOrNull(why.Code), textOrNull(why.Message), string(ops)},
		`INSERT INTO hostd_outbox VALUES(?3, ?1, ?2, 0, ?4, ?5, `+ticketSQL+`?3, ?6, ?7, ?8, ?9)`,
		`UPDATE hostd_scopes SET entries = entries + 1, adopted = adopted + (?3 < 0), blocked = blocked + ?2, bytes = bytes + ?4 WHERE name = ?1`); err != nil {
		return err
	}
	return s.eachRowOf(e, `INSERT OR IGNORE INTO hostd_outbox_rows VALUES(?, ?, ?)`)
}

// storeOps is for an item that will go under a new ticket, or has never gone.
func (s *ScopeTx) storeOps(e *item) error {
	ops, err := protocol.Marshal(e.Ops)
	if err != nil {
		return err
	}
	return s.tx.Do(`UPDATE hostd_outbox SET ops = ? WHERE seq = ?`, string(ops), e.seq)
}

// remove takes an item out of the outbox. Its rows must be rebased.
func (s *ScopeTx) remove(e *item) error {
	if err := s.unlink(e); err != nil {
		return err
	}
	if e.isMigration() {
		s.changes = nil
	}
	return s.tx.DoAll([]driver.Value{e.seq, s.name, e.Err != nil, e.size},
		`DELETE FROM hostd_outbox WHERE seq = ?1`,
		`UPDATE hostd_scopes SET entries = entries - 1, adopted = adopted - (?1 < 0), blocked = blocked - ?3, bytes = bytes - ?4 WHERE name = ?2`)
}

func (s *ScopeTx) unlink(e *item) error {
	return s.eachRowOf(e, `DELETE FROM hostd_outbox_rows WHERE collection = ? AND key = ? AND seq = ?`)
}

// eachRowOf runs a statement with the collection, the key and the seq of each of an item's writes.
func (s *ScopeTx) eachRowOf(e *item, statement string) error {
	for _, w := range e.writes() {
		if err := s.tx.Do(statement, w.Collection, w.Key, e.seq); err != nil {
			return err
		}
	}
	return nil
}
