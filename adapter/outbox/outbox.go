package outbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql/driver"
	"strconv"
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
	if err := jsonv2.Unmarshal(r.Bytes(10), &e.Ops); err != nil {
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
	for _, w := range e.Ops {
		rows[w.Row()] = append(rows[w.Row()], w)
	}
	return rows
}

// List streams the unconfirmed transactions of a scope, or with "" of all, in order.
func List(ctx context.Context, c *adapter.Conn, scope string, visit func(protocol.OutboxEntry) bool) error {
	var damage error
	err := c.QueryEach(ctx, itemSQL+`WHERE ? IN ('', scope) ORDER BY seq`, []driver.Value{scope}, func(r adapter.Record) bool {
		var e *item
		e, damage = itemOf(r)
		return damage == nil && visit(e.OutboxEntry)
	})
	return cmp.Or(err, damage)
}

// Unconfirmed returns the scope in whose outbox the commit of a version waits,
// or "" if it waits in none. Its error says if it is blocked or was discarded,
// or if that is no longer known.
func Unconfirmed(c *adapter.Conn, version int64) (scope string, err error) {
	r, err := c.QueryRow(`SELECT scope, code, message FROM hostd_outbox WHERE seq = ?1
		UNION ALL SELECT '', '`+protocol.CodeDiscarded+`', 'it was taken out of the outbox' FROM hostd_discarded WHERE version = ?1`, version)
	if err != nil {
		return "", err
	}
	if r == nil {
		forgotten, err := c.ForgottenDiscards()
		if err == nil && version <= forgotten {
			err = protocol.Errorf(protocol.NotFound, "the commit of version %d has left the log, and it is no longer known whether it was confirmed or discarded: look at its rows", version)
		}
		return "", err
	}
	if r[1] != nil {
		err = protocol.Coded(protocol.Conflict, r.Text(1), "the commit of version %d is not confirmed: %s", version, r.Text(2))
	}
	return r.Text(0), err
}

// Take returns the next transactions to submit, at least one if there is any,
// and notes that they may reach the upstream from now on.
func (s *ScopeTx) Take(limit protocol.Limit) (batch protocol.Batch, err error) {
	var (
		size, last int64
		damage     error
	)
	err = s.tx.QueryEach(context.Background(), itemSQL+`WHERE scope = ? AND blocked = 0 ORDER BY seq`, []driver.Value{s.name}, func(r adapter.Record) bool {
		size += int64(len(r.Bytes(10)))
		if n := len(batch.Transactions); n > 0 && (n >= limit.Count || size > limit.Bytes) {
			batch.More = true
			return false
		}
		var e *item
		if e, damage = itemOf(r); damage != nil {
			return false
		}
		batch.Transactions = append(batch.Transactions, protocol.Transaction{ID: e.ticket, Request: e.request, Writes: e.Ops})
		if last = e.seq; !e.sent {
			batch.First = append(batch.First, e.ticket)
		}
		return true
	})
	if err := cmp.Or(err, damage); err != nil || len(batch.Transactions) == 0 {
		return batch, err
	}
	return batch, s.tx.DoAll([]driver.Value{s.name, last, time.Now().UnixMilli()},
		`UPDATE hostd_outbox SET sent = 1 WHERE scope = ?1 AND blocked = 0 AND seq <= ?2 AND NOT sent`,
		`UPDATE hostd_scopes SET sent_ms = ?3 WHERE name = ?1`)
}

// PutBack notes that the upstream took none of a batch, so that it can still be discarded.
func (s *ScopeTx) PutBack(batch protocol.Batch) error {
	for _, ticket := range batch.First {
		if err := s.tx.Do(`UPDATE hostd_outbox SET sent = 0 WHERE seq = ? AND ticket = ?`, seqOf(ticket), ticket); err != nil {
			return err
		}
	}
	return nil
}

// Sent returns the upstream's ids for the transactions that may have reached it.
func Sent(ctx context.Context, c *adapter.Conn, scope string) (tickets []string, err error) {
	err = c.QueryEach(ctx, `SELECT ticket FROM hostd_outbox WHERE scope = ? AND sent`, []driver.Value{scope}, func(r adapter.Record) bool {
		tickets = append(tickets, r.Text(0))
		return true
	})
	return tickets, err
}

// seqOf is 0, which no item has, for an id that is no ticket.
func seqOf(ticket string) int64 {
	_, digits, _ := strings.Cut(ticket, ":")
	seq, _ := strconv.ParseInt(digits, 10, 64)
	return seq
}

// match returns the item that has both the id and the request hash, or nil.
func (s *ScopeTx) match(ticket string, request []byte) (*item, error) {
	r, err := s.tx.QueryRow(itemSQL+`WHERE seq = ? AND ticket = ? AND scope = ?`, seqOf(ticket), ticket, s.name)
	if r == nil {
		return nil, err
	}
	e, err := itemOf(r)
	if err != nil || !bytes.Equal(e.request, request) {
		return nil, err
	}
	return e, nil
}

// remove takes an item out of the outbox. Its rows must be rebased.
func (s *ScopeTx) remove(e *item) error {
	for i := range e.Ops {
		if err := s.tx.Do(`DELETE FROM hostd_outbox_rows WHERE collection = ? AND key = ? AND seq = ?`, e.Ops[i].Collection, e.Ops[i].Key, e.seq); err != nil {
			return err
		}
	}
	return s.tx.DoAll([]driver.Value{e.seq, s.name, e.Err != nil, e.size},
		`DELETE FROM hostd_outbox WHERE seq = ?1`,
		`UPDATE hostd_scopes SET entries = entries - 1, adopted = adopted - (?1 < 0), blocked = blocked - ?3, bytes = bytes - ?4 WHERE name = ?2`)
}

// Judge blocks what the upstream rejected, and settles what it applied at or
// before the cursor. Whatever it applied later settles when the log is replayed.
func (s *ScopeTx) Judge(verdicts []protocol.Verdict) error {
	b := s.rebase(protocol.MaxCommit)
	for _, v := range verdicts {
		e, err := s.match(v.ID, v.Request)
		switch {
		case e == nil:
		case v.Err != nil:
			err = s.block(e, v.Err)
		case v.Seq <= s.Stored.Cursor:
			err = b.drop(e)
		}
		if err != nil {
			return err
		}
	}
	return b.finish()
}
