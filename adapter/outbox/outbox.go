package outbox

import (
	"bytes"
	"cmp"
	"context"
	"database/sql/driver"
	"strconv"
	"strings"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
)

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
// and notes that they may reach the upstream from now on. head is the last that was read.
func (s *ScopeTx) Take(head protocol.Head, limit protocol.Limit) (batch protocol.Batch, err error) {
	if err := s.adoptMigrations(head); err != nil {
		return batch, err
	}
	b := s.rebase(maxSwapChanges) // a collection may have got a version since
	if err := b.followSchemas(head, s.Stored.Cursor); err != nil {
		return batch, err
	}
	if err := b.finish(); err != nil {
		return batch, err
	}
	batch.Machine, batch.Cursor, batch.Strict = s.Stored.Machine, s.Stored.Cursor, s.Stored.Strict
	if batch.Declared, err = s.undeclared(head); err != nil {
		return batch, err
	}
	var items []*item
	if items, batch.More, err = s.nextPending(limit); err != nil {
		return batch, err
	}
	var last int64
	for _, e := range items {
		if n := len(batch.Transactions); n > 0 && (e.isMigration() || batch.Transactions[0].Migration != nil) {
			batch.More = true
			break
		}
		t, err := s.transactionUnlessBlocked(e)
		if err != nil {
			return batch, err
		} else if t == nil {
			continue
		}
		if batch.Transactions, last = append(batch.Transactions, *t), e.seq; !e.sent {
			batch.First = append(batch.First, e.ticket)
		}
	}
	if len(batch.Transactions) == 0 {
		return batch, nil
	}
	return batch, s.tx.DoAll([]driver.Value{s.name, last, time.Now().UnixMilli()},
		`UPDATE hostd_outbox SET sent = 1 WHERE scope = ?1 AND blocked = 0 AND seq <= ?2 AND NOT sent`,
		`UPDATE hostd_scopes SET sent_ms = ?3 WHERE name = ?1`)
}

func (s *ScopeTx) nextPending(limit protocol.Limit) (items []*item, more bool, err error) {
	var (
		size   int64
		damage error
	)
	err = s.tx.QueryEach(context.Background(), itemSQL+`WHERE scope = ? AND blocked = 0 ORDER BY seq`, []driver.Value{s.name}, func(r adapter.Record) bool {
		size += int64(len(r.Bytes(10)))
		if more = len(items) > 0 && (len(items) >= limit.Count || size > limit.Bytes); more {
			return false
		}
		var e *item
		e, damage = itemOf(r)
		items = append(items, e)
		return damage == nil
	})
	return items, more, cmp.Or(err, damage)
}

// transactionUnlessBlocked blocks an item that must not go, and returns nil. One that
// may have reached the upstream goes all the same, with a rejection, to hear its verdict.
func (s *ScopeTx) transactionUnlessBlocked(e *item) (*protocol.Transaction, error) {
	t, err := s.transaction(e)
	if err != nil {
		return nil, err
	}
	if behind, err := s.behindBlocked(e); err != nil {
		return nil, err
	} else if behind {
		t.Rejection = protocol.Coded(protocol.Conflict, protocol.CodeDepends, dependsMessage)
	}
	if t.Rejection != nil && !e.sent {
		return nil, s.mark(e, t.Rejection)
	}
	return &t, nil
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

// Tickets returns the upstream's ids for a scope's transactions, or only for those that this file has sent.
func Tickets(ctx context.Context, c *adapter.Conn, scope string, onlySent bool) (tickets []string, err error) {
	err = c.QueryEach(ctx, `SELECT ticket FROM hostd_outbox WHERE scope = ? AND (sent OR NOT ?)`, []driver.Value{scope, onlySent}, func(r adapter.Record) bool {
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
