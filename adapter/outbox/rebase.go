package outbox

import (
	"bytes"
	"cmp"
	"context"
	"database/sql/driver"
	"maps"
	"slices"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
)

// Why rows are kept aside, besides being invalid here.
const (
	asideUnbound = "its collection is not bound on this machine"
	asideUnique  = "a unique index refuses it"
)

// rebase makes visible rows equal their confirmed values with the outbox on
// top, as one commit of just the rows that change.
type rebase struct {
	*ScopeTx
	// touched rows are shown by finish.
	touched map[protocol.RowID]*touchedRow
	// collisions broke a unique index, perhaps only because of a row yet to change.
	collisions []protocol.RowState
	// pending keeps the items that touch many rows, decoded.
	pending map[int64]map[protocol.RowID][]protocol.Write
	// held is the size of the confirmed values that were read into touched.
	held int
	// changedSchema has finish log a commit even if no row has changed.
	changedSchema bool
	// recovered says that a blocked item has gone, as another machine has sent its row.
	recovered bool
	// replayed counts the outbox's items that were applied again to rows that the upstream had changed.
	replayed int
}

// maxHeld bounds the stored values that one commit keeps in memory, to use them again.
const maxHeld = 1 << 20

type touchedRow struct {
	confirmed []byte
	// unread says that the confirmed value is the stored one, and was not kept.
	unread bool
	// predicted says that the upstream only did what the visible row shows already.
	predicted bool
}

// rebase starts a commit. Past maxChanges bytes of changes, watchers get a reset.
func (s *ScopeTx) rebase(maxChanges int) *rebase {
	s.tx.LimitChanges(maxChanges)
	return &rebase{ScopeTx: s,
		touched: map[protocol.RowID]*touchedRow{}, pending: map[int64]map[protocol.RowID][]protocol.Write{}}
}

func (s *ScopeTx) bound(collection string) bool {
	_, found := slices.BinarySearch(s.Stored.Collections, collection)
	return found
}

// confirmedRow selects a row's stored confirmed value, and why it is kept aside.
func (s *ScopeTx) confirmedRow(id protocol.RowID) (adapter.Record, error) {
	return s.tx.QueryRow(`SELECT value, aside FROM hostd_confirmed WHERE scope = ?1 AND collection = ?2 AND key = ?3
		UNION ALL SELECT value, NULL FROM hostd_rows WHERE ?4 AND collection = ?2 AND key = ?3`, s.name, id.Collection, id.Key, s.bound(id.Collection))
}

// touch has finish show a row, and returns its confirmed value.
func (b *rebase) touch(id protocol.RowID) (row *touchedRow, confirmed []byte, err error) {
	if row = b.touched[id]; row != nil && !row.unread {
		return row, row.confirmed, nil
	}
	r, err := b.confirmedRow(id)
	if r != nil {
		confirmed = r.Bytes(0)
	}
	if row == nil {
		b.held += len(confirmed)
		row = &touchedRow{predicted: r == nil || r[1] == nil, unread: b.held > maxHeld}
		if b.touched[id] = row; !row.unread {
			row.confirmed = confirmed
		}
	}
	return row, confirmed, err
}

// touchAll has finish work an item's rows out anew.
func (b *rebase) touchAll(e *item) error {
	for _, w := range e.writes() {
		row, _, err := b.touch(w.Row())
		if err != nil {
			return err
		}
		row.predicted = false
	}
	return nil
}

// drop removes an item that leaves the confirmed rows as they are.
func (b *rebase) drop(e *item) error {
	if err := b.touchAll(e); err != nil {
		return err
	}
	return b.remove(e)
}

// link puts a held item back on top of its rows.
func (b *rebase) link(e *item) error {
	if err := b.touchAll(e); err != nil {
		return err
	}
	return b.eachRowOf(e, `INSERT OR IGNORE INTO hostd_outbox_rows VALUES(?, ?, ?)`)
}

// overlay applies writes whatever their preconditions: a blocked write stays
// visible until it is discarded. One that cannot apply at all is passed over.
func overlay(value []byte, writes []protocol.Write) []byte {
	for i := range writes {
		if next, err := writes[i].Apply(value); err == nil {
			value = next
		}
	}
	return value
}

// Replayed is what a page has meant for the rest of the outbox.
type Replayed struct {
	// Rebased counts the items that had to be applied again.
	Rebased int
	// Freed says that some are no longer blocked.
	Freed bool
}

// Replay applies a page of the upstream's log, and settles the outbox's transactions in it.
func (s *ScopeTx) Replay(page protocol.Page) (Replayed, error) {
	// After a restore the hashes may add up all the same, if the page overwrites each row that was lost.
	if s.Stored.LeftBy(page.Head, page.Before) {
		return Replayed{}, protocol.Coded(protocol.Failed, protocol.CodeHash, "the upstream's log does not go on from the cursor")
	}
	if err := s.adoptMigrations(page.Head); err != nil {
		return Replayed{}, err
	}
	b := s.rebase(protocol.MaxCommit)
	err := b.replayPage(page)
	return Replayed{b.replayed, s.freed}, err
}

func (b *rebase) replayPage(page protocol.Page) error {
	s := b.ScopeTx
	at := protocol.Position{Seq: s.Stored.Cursor, Hash: s.Stored.Hash}
	for _, logged := range page.Transactions {
		delta, err := b.replay(logged)
		if err != nil {
			return err
		}
		if at = (protocol.Position{Seq: at.Seq + 1, Hash: at.Hash ^ delta}); at != logged.Position {
			return protocol.Coded(protocol.Failed, protocol.CodeHash, "the rows do not match the upstream's hash at %d", logged.Seq)
		}
	}
	// What kept a few rows aside may be gone now.
	if err := s.tx.QueryEach(context.Background(), `SELECT collection, key, value FROM hostd_confirmed WHERE scope = ? AND aside = ? LIMIT 64`,
		[]driver.Value{s.name, asideUnique}, func(r adapter.Record) bool {
			if row := rowStateOf(r); b.touched[row.RowID] == nil {
				b.collisions = append(b.collisions, row)
			}
			return true
		}); err != nil {
		return err
	}
	if b.recovered {
		if err := s.release(); err != nil {
			return err
		}
	}
	if err := b.followSchemas(page.Head, at.Seq); err != nil {
		return err
	}
	if err := b.finish(); err != nil {
		return err
	}
	return s.advance(at, page.Head)
}

func (s *ScopeTx) advance(to protocol.Position, head protocol.Head) error {
	if err := s.moveBases(to.Seq); err != nil {
		return err
	}
	if err := s.noteEdition(head); err != nil {
		return err
	}
	return s.tx.Do(`UPDATE hostd_scopes SET identity = ?, cursor = ?, hash = ?, head = ?, received_ms = ?, loaded = NULL, total = NULL WHERE name = ?`,
		head.Identity, to.Seq, to.Hash, head.Seq, time.Now().UnixMilli(), s.name)
}

// replay returns what the transaction does to the state hash.
func (b *rebase) replay(logged protocol.Logged) (delta int64, err error) {
	own, err := b.match(logged.ID, logged.Request)
	if err != nil {
		return 0, err
	}
	var writes map[protocol.RowID][]protocol.Write
	if own != nil {
		writes = own.byRow()
		if err := b.remove(own); err != nil {
			return 0, err
		}
	}
	for _, next := range logged.Rows {
		if own == nil {
			if err := b.hearOfOthers(next); err != nil {
				return 0, err
			}
		}
		row, confirmed, err := b.touch(next.RowID)
		if err != nil {
			return 0, err
		}
		delta ^= protocol.RowState{RowID: next.RowID, Value: confirmed}.Hash() ^ next.Hash()
		ours := writes[next.RowID]
		delete(writes, next.RowID)
		*row = touchedRow{confirmed: next.Value, predicted: row.predicted && ours != nil && bytes.Equal(next.Value, overlay(confirmed, ours))}
	}
	for id, ours := range writes { // those that changed nothing upstream
		row, confirmed, err := b.touch(id)
		if err != nil {
			return 0, err
		}
		row.predicted = row.predicted && bytes.Equal(confirmed, overlay(confirmed, ours))
	}
	return delta, nil
}

// hearOfOthers is for a row that another machine, or a program on the server, has written.
func (b *rebase) hearOfOthers(row protocol.RowState) error {
	if err := b.outdateMigrations(row.Collection); err != nil || b.Stored.Blocked == 0 {
		return err
	}
	dropped, err := b.dropRecovered(row)
	b.recovered = b.recovered || dropped
	return err
}

// writesOn passes visit the outbox's writes to a row in order, and reports whether it has any.
func (b *rebase) writesOn(id protocol.RowID, visit func([]protocol.Write)) (bool, error) {
	const many, kept = 8, 64
	for seq, found := int64(-1<<63), false; ; found = true {
		r, err := b.tx.QueryRow(`SELECT seq FROM hostd_outbox_rows WHERE collection = ? AND key = ? AND seq > ? ORDER BY seq LIMIT 1`, id.Collection, id.Key, seq)
		if r == nil || visit == nil {
			return found || r != nil, err
		}
		seq = r.Int(0)
		rows := b.pending[seq]
		if rows == nil {
			e, err := itemAt(b.tx, seq)
			if e == nil {
				return false, cmp.Or[error](err, protocol.Errorf(protocol.Failed, "the outbox has lost an entry; unbind its scope and bind it again"))
			}
			if rows = e.byRow(); len(rows) >= many {
				if len(b.pending) >= kept {
					clear(b.pending)
				}
				b.pending[seq] = rows
			}
		}
		visit(rows[id])
		b.replayed++
	}
}

// checkUpstreamRow returns a confirmed row as readers see it.
func checkUpstreamRow(row protocol.RowState) ([]byte, error) {
	if row.Value == nil {
		return nil, nil
	}
	if err := protocol.CheckKey(row.Key); err != nil {
		return nil, err
	}
	return protocol.CheckDocument(row.Value)
}

// show gives a row its confirmed value, and makes it visible with the outbox on top.
func (b *rebase) show(row protocol.RowState) error {
	if !b.bound(row.Collection) {
		return b.confirm(row, row.Value != nil, asideUnbound)
	}
	aside := ""
	value, invalid := checkUpstreamRow(row)
	if invalid != nil {
		aside = invalid.Error()
	}
	pending, err := b.writesOn(row.RowID, func(writes []protocol.Write) { value = overlay(value, writes) })
	if err != nil {
		return err
	}
	err = b.setVisible(row.RowID, value)
	if adapter.Refused(err) {
		b.collisions = append(b.collisions, row)
		aside, err = asideUnique, b.setVisible(row.RowID, nil)
	}
	if err != nil {
		return err
	}
	return b.confirm(row, pending || aside != "" || !bytes.Equal(value, row.Value), aside)
}

func (b *rebase) setVisible(id protocol.RowID, value []byte) error {
	visible, err := b.tx.Row(id.Collection, id.Key)
	switch {
	case err != nil:
	case value == nil:
		err = b.tx.DeleteRow(id.Collection, id.Key)
	case !bytes.Equal(value, visible.Value):
		err = b.tx.PutRow(id.Collection, id.Key, value)
	}
	return err
}

// confirm stores a row's confirmed value if it must be kept apart from the visible one.
func (b *rebase) confirm(row protocol.RowState, apart bool, aside string) error {
	old, err := b.tx.QueryRow(`SELECT aside NOT NULL FROM hostd_confirmed WHERE scope = ? AND collection = ? AND key = ?`, b.name, row.Collection, row.Key)
	var more int64 // rows aside
	if old != nil {
		more = -old.Int(0)
	}
	switch {
	case err != nil:
	case apart:
		if aside != "" {
			more++
		}
		err = b.tx.Do(`INSERT OR REPLACE INTO hostd_confirmed VALUES(?, ?, ?, ?, CAST(? AS TEXT))`, b.name, row.Collection, row.Key, textOrNull(aside), blobOrNull(row.Value))
	case old != nil:
		err = b.tx.Do(`DELETE FROM hostd_confirmed WHERE scope = ? AND collection = ? AND key = ?`, b.name, row.Collection, row.Key)
	}
	if err != nil || more == 0 {
		return err
	}
	return b.tx.Do(`UPDATE hostd_scopes SET aside = aside + ? WHERE name = ?`, more, b.name)
}

func (b *rebase) showTouched(id protocol.RowID) error {
	touched, confirmed, err := b.touch(id)
	if err != nil {
		return err
	}
	row := protocol.RowState{RowID: id, Value: confirmed}
	if !touched.predicted {
		return b.show(row)
	}
	// Draining many writes to one row must not replay the rest after each page.
	if pending, err := b.writesOn(id, nil); err != nil {
		return err
	} else if pending {
		return b.confirm(row, true, "")
	}
	return b.show(row)
}

// finish shows what is left, and logs the commit if any row has changed.
func (b *rebase) finish() error {
	for _, id := range slices.SortedFunc(maps.Keys(b.touched), compareRows) {
		if err := b.showTouched(id); err != nil {
			return err
		}
	}
	for _, row := range slices.Clone(b.collisions) {
		if err := b.show(row); err != nil {
			return err
		}
	}
	if !b.tx.Changed() && !b.changedSchema {
		return nil
	}
	return b.tx.Log(newID("sync-"))
}
