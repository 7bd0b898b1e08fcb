package outbox

import (
	"cmp"
	"context"
	"database/sql/driver"
	"slices"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
)

// Of the transactions on one row, all that follow a blocked one are blocked. So
// a transaction need only look at its neighbours.

const dependsMessage = "it builds on a blocked transaction"

func blockedBefore(tx *adapter.Tx, row protocol.RowID, seq int64) (bool, error) {
	r, err := tx.QueryRow(`SELECT blocked FROM hostd_outbox WHERE seq = (SELECT max(seq) FROM hostd_outbox_rows WHERE collection = ? AND key = ? AND seq < ?)`,
		row.Collection, row.Key, seq)
	return r != nil && r.Int(0) != 0, err
}

// behindBlocked reports whether an item must wait for a blocked one: on one of its
// rows, a migration of one of its collections or, in strict order, any.
func (s *ScopeTx) behindBlocked(e *item) (bool, error) {
	query, args := `SELECT seq FROM hostd_outbox WHERE scope = ? AND blocked = 1 AND seq < ?`, []driver.Value{s.name, e.seq}
	if s.hasNotes { // a held item waits for a later one
		query, args = query+` AND seq NOT IN (SELECT seq FROM hostd_outbox_held WHERE binding = ?)`, append(args, s.Stored.Binding)
	}
	first, err := s.tx.QueryRow(query, args...)
	if first == nil || s.Stored.Strict {
		return first != nil, err
	}
	if e.isMigration() { // it has seen all earlier writes to its collection, also where it writes nothing
		earlier, err := s.tx.QueryRow(`SELECT 1 FROM hostd_outbox_rows JOIN hostd_outbox USING(seq) WHERE collection = ? AND seq < ? AND blocked`, e.Ops[0].Collection, e.seq)
		if earlier != nil || err != nil {
			return earlier != nil, err
		}
	}
	for row := range e.byRow() {
		if blocked, err := blockedBefore(s.tx, row, e.seq); blocked || err != nil {
			return blocked, err
		}
	}
	changes, err := s.schemaChanges()
	for _, c := range changes {
		if c.to != 0 && c.seq < e.seq && slices.Contains(e.collections(), c.collection) {
			if blocked, err := s.tx.QueryRow(`SELECT 1 FROM hostd_outbox WHERE seq = ? AND blocked`, c.seq); blocked != nil || err != nil {
				return blocked != nil, err
			}
		}
	}
	return false, err
}

// mark blocks one item, or gives a blocked one another reason.
func (s *ScopeTx) mark(e *item, why *protocol.Error) error {
	e.Err = why
	return s.tx.DoAll([]driver.Value{e.seq, s.name, cmp.Or(why.Code, string(why.Kind)), why.Message},
		`UPDATE hostd_scopes SET blocked = blocked + (SELECT count(*) FROM hostd_outbox WHERE seq = ?1 AND NOT blocked) WHERE name = ?2`,
		`UPDATE hostd_outbox SET blocked = 1, code = ?3, message = ?4 WHERE seq = ?1`)
}

// block blocks an item and all that build on its rows. Take blocks the others that must wait for it.
func (s *ScopeTx) block(first *item, why *protocol.Error) error {
	if first.Err == nil {
		if err := s.mark(first, why); err != nil {
			return err
		}
	}
	for work := []*item{first}; len(work) > 0; work = work[1:] {
		for row := range work[0].byRow() {
			r, err := s.tx.QueryRow(itemSQL+`WHERE NOT blocked AND seq = (SELECT min(seq) FROM hostd_outbox_rows WHERE collection = ? AND key = ? AND seq > ?)`,
				row.Collection, row.Key, work[0].seq)
			if err != nil {
				return err
			} else if r == nil {
				continue
			}
			next, err := itemOf(r)
			if err == nil {
				err = s.mark(next, protocol.Coded(protocol.Conflict, protocol.CodeDepends, dependsMessage))
			}
			if err != nil {
				return err
			}
			work = append(work, next)
		}
	}
	return nil
}

// unblock makes an item pending, unless it builds on one that is blocked. It
// gets a new ticket, since the upstream remembers its answer to the old one.
func (s *ScopeTx) unblock(e *item) (bool, error) {
	if behind, err := s.behindBlocked(e); behind || err != nil {
		return false, err
	}
	if held, err := s.isHeld(e); held || err != nil {
		return false, err
	}
	s.freed = true
	return true, s.tx.DoAll([]driver.Value{e.seq, s.name},
		`UPDATE hostd_outbox SET blocked = 0, sent = 0, code = NULL, message = NULL, ticket = `+ticketSQL+`seq WHERE seq = ?1`,
		`UPDATE hostd_scopes SET blocked = blocked - 1 WHERE name = ?2`)
}

// release unblocks the items that no longer build on a blocked one.
func (s *ScopeTx) release() error {
	seqs, err := ints(s.tx, `SELECT seq FROM hostd_outbox WHERE scope = ? AND blocked = 1 AND code = ? ORDER BY seq`, s.name, protocol.CodeDepends)
	if err != nil {
		return err
	}
	return s.eachItem(seqs, func(e *item) error {
		_, err := s.unblock(e)
		return err
	})
}

func (s *ScopeTx) eachItem(seqs []int64, visit func(*item) error) error {
	for _, seq := range seqs {
		e, err := itemAt(s.tx, seq)
		if e != nil { // an earlier visit may have removed it
			err = visit(e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// eachScope visits the scopes that have the commits with these ids or, with
// none, those that have blocked ones. It returns how many items there were.
func eachScope(tx *adapter.Tx, scope string, ids []string, visit func(*ScopeTx, []int64) error) (count int, err error) {
	found := make(map[string]bool, len(ids))
	for _, id := range ids {
		found[id] = false
	}
	chosen := map[string][]int64{}
	if err := tx.QueryEach(context.Background(), `SELECT seq, scope, blocked, id FROM hostd_outbox WHERE ? IN ('', scope) ORDER BY seq`,
		[]driver.Value{scope}, func(r adapter.Record) bool {
			if _, named := found[r.Text(3)]; named || len(ids) == 0 && r.Int(2) != 0 {
				chosen[r.Text(1)], found[r.Text(3)] = append(chosen[r.Text(1)], r.Int(0)), true
				count++
			}
			return true
		}); err != nil {
		return 0, err
	}
	if i := slices.IndexFunc(ids, func(id string) bool { return !found[id] }); i >= 0 {
		return 0, protocol.Errorf(protocol.NotFound, "the outbox has no transaction %q: it may have been confirmed", ids[i])
	}
	for name, seqs := range chosen {
		s, err := OnScope(tx, name)
		if err == nil {
			err = visit(s, seqs)
		}
		if err == nil {
			err = s.release()
		}
		if err != nil {
			return 0, err
		}
	}
	return count, nil
}

// Retry makes blocked transactions pending again: those with these commit ids
// or, with none, all of scope, where "" is every scope. With force they lose
// their preconditions.
func Retry(tx *adapter.Tx, scope string, ids []string, force bool) (int, error) {
	return eachScope(tx, scope, ids, func(s *ScopeTx, seqs []int64) error {
		return s.eachItem(seqs, func(e *item) error {
			if e.Err == nil {
				return protocol.Errorf(protocol.Conflict, "the transaction %q is not blocked", e.ID)
			}
			if force {
				if err := s.dropPreconditions(e); err != nil {
					return err
				}
			}
			if done, err := s.unblock(e); done || err != nil {
				return err
			}
			// release frees it if what it builds on is among those retried.
			if len(ids) > 1 {
				return s.tx.Do(`UPDATE hostd_outbox SET code = ?, message = ? WHERE seq = ?`, protocol.CodeDepends, dependsMessage, e.seq)
			}
			return protocol.Coded(protocol.Conflict, protocol.CodeDepends, "the transaction %q builds on a blocked one: retry or discard that first", e.ID)
		})
	})
}

func (s *ScopeTx) dropPreconditions(e *item) error {
	for i := range e.Ops {
		w := &e.Ops[i]
		if w.If, w.Adopt = "", false; w.Kind == protocol.OpInsert {
			w.Kind = protocol.OpPut
		}
	}
	if e.Err.Code == protocol.CodeSchema || e.Err.Code == protocol.CodeUnversioned { // the user has been told of that
		e.Ops[0].AnySchema = true
	}
	return s.storeOps(e)
}

// Discard takes transactions, chosen as for Retry, out of the outbox, and rolls their rows back.
func Discard(tx *adapter.Tx, scope string, ids []string) (int, error) {
	return eachScope(tx, scope, ids, func(s *ScopeTx, seqs []int64) error {
		b := s.rebase(protocol.MaxCommit)
		if err := s.eachItem(seqs, func(e *item) error {
			if e.sent && e.Err == nil {
				return protocol.Errorf(protocol.Conflict, "the transaction %q may have reached the upstream: sync to find out", e.ID)
			}
			for _, collection := range e.collections() {
				if err := s.outdateMigrationsAfter(e.seq, collection); err != nil {
					return err
				}
			}
			drop := b.drop
			if e.isMigration() {
				drop = b.takeBack
			}
			if err := drop(e); err != nil {
				return err
			}
			return s.noteDiscard(e.seq)
		}); err != nil {
			return err
		}
		return b.finish()
	})
}

// noteDiscard lets those who wait for a commit know that it will never be confirmed.
func (s *ScopeTx) noteDiscard(seq int64) error {
	return s.tx.Do(`INSERT OR IGNORE INTO hostd_discarded SELECT ?1 WHERE ?1 > 0`, seq)
}
