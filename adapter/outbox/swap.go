package outbox

import (
	"context"
	"crypto/rand"
	"database/sql/driver"
	"strings"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
)

// maxSwapChanges bounds the memory that a step of a swap takes.
const maxSwapChanges = 8 << 20

// Swap makes the staged rows the confirmed ones, in steps that each hold the writer lock briefly. The
// cursor moves with the last. If that never comes, the rows do not match the hash, and the next owner takes another snapshot.
type Swap struct {
	Head protocol.Head
	// Verdicts are those that the upstream has for the outbox's transactions.
	Verdicts []protocol.Verdict
	// Restored says that the upstream may have lost rows that it had confirmed.
	// Without KnowsRewritten, any row that it has may also be newer than the one here.
	Restored, KnowsRewritten bool
	// Untraceable says that a transaction without a verdict may have been applied all the same.
	Untraceable bool

	// Lost counts the rows that were kept because of Restored.
	Lost  int
	begun bool
	// dated has the collections for whose lost rows the schema version is noted.
	dated map[string]bool
}

// stagedRange is the first of the staged rows: those of one collection, up to a key.
type stagedRange struct {
	collection, last string
	bytes            int
}

// Step applies up to maxRows, and reports whether the swap is complete. If all fit the first
// step, the snapshot shows at once. Watchers hear of the rows of a small one, and otherwise get a reset at each step.
func (s *ScopeTx) Step(swap *Swap, maxRows int) (done bool, err error) {
	if s.Stored.Identity != "" && s.Stored.Identity != swap.Head.Identity {
		return false, protocol.Coded(protocol.Failed, protocol.CodeOtherUpstream, "the scope belongs to another upstream")
	}
	if !swap.begun {
		if err := s.beginSwap(swap); err != nil {
			return false, err
		}
	}
	ranges, done, err := s.nextStaged(maxRows)
	if err != nil {
		return false, err
	}
	b, size := s.rebase(maxSwapChanges), 0
	for _, r := range ranges {
		size += r.bytes
	}
	if swap.begun || !done || size > maxSwapChanges {
		s.tx.DropChanges()
	}
	swap.begun = true
	for _, r := range ranges {
		if err := b.swapRange(swap, r); err != nil {
			return false, err
		}
	}
	if !done {
		return false, b.finish()
	}
	if err := b.followSchemas(swap.Head, swap.Head.Seq); err != nil {
		return false, err
	}
	if err := b.finish(); err != nil {
		return false, err
	}
	return true, s.advance(swap.Head.Position, swap.Head)
}

// beginSwap settles the transactions that the snapshot has in it, or an increment would show twice.
func (s *ScopeTx) beginSwap(swap *Swap) error {
	if err := s.adoptMigrations(swap.Head); err != nil {
		return err
	}
	known := make(map[string]bool, len(swap.Verdicts))
	for _, v := range swap.Verdicts {
		known[v.ID] = true
		e, err := s.match(v.ID, v.Request)
		if e != nil && v.Err == nil && v.Seq <= swap.Head.Seq {
			err = s.settle(e)
		}
		if err != nil {
			return err
		}
	}
	if swap.Untraceable {
		if err := s.blockUntraceable(known); err != nil {
			return err
		}
	}
	if !swap.Restored {
		return nil
	}
	for _, collection := range s.Stored.Collections { // a migration may be lost too
		if info, err := s.tx.Collection(collection); err != nil {
			return err
		} else if info.Schema > swap.Head.Schemas[collection].Version {
			if err := s.noteUnchecked(collection); err != nil {
				return err
			}
		}
	}
	return nil
}

// settle removes an item, and stages its rows as they are confirmed, unless they are staged, so that they are shown anew.
func (s *ScopeTx) settle(e *item) error {
	for row := range e.byRow() {
		if err := s.tx.Do(`INSERT OR IGNORE INTO hostd_staged SELECT scope, collection, key, ?, ifnull(value, '') FROM hostd_confirmed
			WHERE scope = ? AND collection = ? AND key = ?`, int64(stagedOdd), s.name, row.Collection, row.Key); err != nil {
			return err
		}
	}
	return s.remove(e)
}

// blockUntraceable is for a file of which another copy has synced further. This one goes on under a name of its own.
func (s *ScopeTx) blockUntraceable(known map[string]bool) error {
	seqs, err := ints(s.tx, `SELECT seq FROM hostd_outbox WHERE scope = ? AND blocked = 0 ORDER BY seq`, s.name)
	if err != nil {
		return err
	}
	why := protocol.Coded(protocol.Conflict, protocol.CodeMaybeApplied, "this file is a copy or a backup of one that has synced since, "+
		"and the upstream no longer knows whether that has sent this transaction: retry it if not, and otherwise discard it")
	if err := s.eachItem(seqs, func(e *item) error {
		if known[e.ticket] || e.Ops[0].Adopt { // which does no harm twice
			return nil
		}
		return s.mark(e, why)
	}); err != nil {
		return err
	}
	return s.setNote("machine", strings.ToLower(rand.Text()))
}

// nextStaged returns the rows of the next step, and whether they are the last.
func (s *ScopeTx) nextStaged(maxRows int) (ranges []stagedRange, last bool, err error) {
	const maxBytes = 32 << 20
	rows, size := 0, 0
	last = true
	err = s.tx.QueryEach(context.Background(), `SELECT collection, key, octet_length(value) FROM hostd_staged WHERE scope = ? ORDER BY collection, key`,
		[]driver.Value{s.name}, func(r adapter.Record) bool {
			if last = rows < maxRows && size < maxBytes; !last {
				return false
			}
			if len(ranges) == 0 || ranges[len(ranges)-1].collection != r.Text(0) {
				ranges = append(ranges, stagedRange{collection: r.Text(0)})
			}
			next, bytes := &ranges[len(ranges)-1], int(r.Int(2))
			next.last, next.bytes, rows, size = r.Text(1), next.bytes+bytes, rows+1, size+bytes
			return true
		})
	return ranges, last, err
}

// These are on the staged rows of the scope ?1, in the collection ?2 and up to the key ?3.
const (
	inRange   = `s.scope = ?1 AND s.collection = ?2 AND s.key <= ?3`
	keptApart = `EXISTS (SELECT 1 FROM hostd_confirmed c WHERE (c.scope, c.collection, c.key) = (?1, ?2, s.key))`
	shownAsIs = inRange + ` AND NOT ` + keptApart
	// A unique index may refuse a row. It then stays staged, for show.
	copySQL = `INSERT OR IGNORE INTO hostd_rows(collection, key, version, value) SELECT collection, key, ?4, value FROM hostd_staged s WHERE plain AND ` + shownAsIs
	// The unary plus has it go by the staged rows, and not through the collection.
	overwriteSQL = `UPDATE OR IGNORE hostd_rows AS r SET version = ?4, value = s.value FROM hostd_staged s WHERE plain AND ` + shownAsIs + ` AND r.collection = ?2 AND r.key = +s.key`
	deleteSQL    = `DELETE FROM hostd_rows WHERE collection = ?2 AND key IN (SELECT key FROM hostd_staged s WHERE value = '' AND ` + shownAsIs + `)`
	// ?4 is the key after which to go on.
	unshownSQL = `SELECT collection, key, nullif(value, ''), plain FROM hostd_staged s WHERE ` + inRange + ` AND key > ?4
		AND (nullif(value, '') IS NOT (SELECT value FROM hostd_rows WHERE collection = ?2 AND key = s.key) OR ` + keptApart + ` OR NOT ?5) ORDER BY key`
)

func (b *rebase) swapRange(swap *Swap, r stagedRange) error {
	if err := b.outdateMigrations(r.collection); err != nil {
		return err
	}
	// Once watchers are to get a reset anyway, SQLite can do the plain rows by itself.
	bulk := b.tx.ChangesDropped() && b.bound(r.collection) && !swap.Restored
	if bulk {
		if err := b.tx.DoAll([]driver.Value{b.name, r.collection, r.last, b.tx.NextVersion()}, deleteSQL, overwriteSQL, copySQL); err != nil {
			return err
		}
	}
	err := b.eachPaged(unshownSQL, func(after string) []driver.Value { return []driver.Value{b.name, r.collection, r.last, after, bulk} },
		func(staged adapter.Record) error {
			row := rowStateOf(staged)
			if swap.Restored {
				if err := b.keepLost(swap, row, staged.Int(3) == stagedRewritten); err != nil {
					return err
				}
			}
			return b.show(row)
		})
	if err != nil {
		return err
	}
	return b.tx.Do(`DELETE FROM hostd_staged AS s WHERE `+inRange, b.name, r.collection, r.last)
}

// eachPaged visits the rows of a query that gives collection, key and value by key. It reads a page at a time, as a visit changes the tables.
func (b *rebase) eachPaged(query string, args func(after string) []driver.Value, visit func(adapter.Record) error) error {
	for after := ""; ; {
		var page []adapter.Record
		size := 0
		if err := b.tx.QueryEach(context.Background(), query, args(after), func(r adapter.Record) bool {
			page, after = append(page, append(adapter.Record(nil), r...)), r.Text(1)
			size += 128 + len(after) + len(r.Text(2))
			return size < pageBytes
		}); err != nil {
			return err
		}
		for _, r := range page {
			if err := visit(r); err != nil {
				return err
			}
		}
		if size < pageBytes {
			return nil
		}
	}
}

// Refresh shows again the rows that the state hash does not vouch for: those kept aside, which may
// fit by now, and those that differ in white space. head is the last that was read, or zero.
func (s *ScopeTx) Refresh(head protocol.Head) error {
	const unpinned = `SELECT collection, key, value FROM hostd_confirmed c WHERE scope = ?1 AND collection = ?2 AND key > ?3
		AND (aside NOT NULL OR NOT EXISTS (SELECT 1 FROM hostd_outbox_rows WHERE collection = ?2 AND key = c.key)) ORDER BY key`
	b := s.rebase(maxSwapChanges)
	for _, collection := range s.Stored.Collections {
		if err := b.eachPaged(unpinned, func(after string) []driver.Value { return []driver.Value{s.name, collection, after} },
			func(r adapter.Record) error { return b.show(rowStateOf(r)) }); err != nil {
			return err
		}
	}
	if head.Identity != "" {
		if err := s.noteEdition(head); err != nil {
			return err
		}
		if err := b.followSchemas(head, s.Stored.Cursor); err != nil {
			return err
		}
	}
	return b.finish()
}
