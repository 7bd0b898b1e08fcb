package outbox

import (
	"bytes"
	"cmp"
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
)

// This file stages a snapshot, which readers do not see until swap.go has applied it. Only
// the rows that differ from the confirmed ones are staged. One that has gone has an empty value.

// The values of hostd_staged.plain.
const (
	stagedOdd       = 0 // it is gone, or readers do not get it byte for byte
	stagedPlain     = 1
	stagedRewritten = 2 // the upstream has written it since it was restored
)

// confirmedSQL selects key and value of the confirmed rows of the scope ?1, in the collection ?2 and after the key ?3.
const confirmedSQL = `SELECT key, value FROM hostd_confirmed WHERE scope = ?1 AND collection = ?2 AND key > ?3 AND value NOT NULL
	UNION ALL SELECT key, value FROM hostd_rows r WHERE collection = ?2 AND key > ?3
		AND EXISTS (SELECT 1 FROM hostd_collections WHERE name = ?2 AND scope = ?1)
		AND NOT EXISTS (SELECT 1 FROM hostd_confirmed c WHERE (c.scope, c.collection, c.key) = (?1, ?2, r.key))
	ORDER BY key`

// pageBytes bounds the rows that are read at once.
const pageBytes = 1 << 20

func pagedSize(row protocol.RowState) int { return 128 + len(row.Key) + len(row.Value) }

// ConfirmedAfter returns the next of a scope's confirmed rows, in the order of a snapshot, or none at the end.
// Only the scope's owner changes those, so it can read them in many short reads.
func ConfirmedAfter(ctx context.Context, c *adapter.Conn, scope string, after protocol.RowID) (page []protocol.RowState, err error) {
	for size := 0; ; {
		if err := c.QueryEach(ctx, confirmedSQL, []driver.Value{scope, after.Collection, after.Key}, func(r adapter.Record) bool {
			page = append(page, protocol.RowState{RowID: protocol.RowID{Collection: after.Collection, Key: r.Text(0)}, Value: r.Bytes(1)})
			size += pagedSize(page[len(page)-1])
			return size < pageBytes
		}); err != nil || page != nil {
			return page, err
		}
		next, err := c.QueryRow(`SELECT min(name) FROM (SELECT min(name) AS name FROM hostd_collections WHERE scope = ?1 AND name > ?2
			UNION ALL SELECT min(collection) FROM hostd_confirmed WHERE scope = ?1 AND collection > ?2)`, scope, after.Collection)
		if err != nil || next[0] == nil {
			return nil, err
		}
		after = protocol.RowID{Collection: next.Text(0)}
	}
}

func compareRows(x, y protocol.RowID) int {
	return cmp.Or(strings.Compare(x.Collection, y.Collection), strings.Compare(x.Key, y.Key))
}

// Differ walks through the confirmed rows beside a snapshot's.
type Differ struct {
	// Read is ConfirmedAfter.
	Read func(after protocol.RowID) ([]protocol.RowState, error)
	// Stage gets the rows that differ. One that has gone has no value.
	Stage func([]protocol.RowState) error

	page      []protocol.RowState
	last      protocol.RowID
	ended     bool
	differing []protocol.RowState
}

// Next takes the snapshot's next rows, and calls Stage at least once.
func (d *Differ) Next(rows []protocol.RowState) error {
	for _, row := range rows {
		if err := d.passUpTo(&row.RowID); err != nil {
			return err
		}
		found := len(d.page) > 0 && d.page[0].RowID == row.RowID
		if !found || !bytes.Equal(d.page[0].Value, row.Value) {
			d.differing = append(d.differing, row)
		}
		if found {
			d.page = d.page[1:]
		}
	}
	return d.flush()
}

// End follows the snapshot's last rows.
func (d *Differ) End() error {
	if err := d.passUpTo(nil); err != nil || len(d.differing) == 0 {
		return err
	}
	return d.flush()
}

func (d *Differ) flush() error {
	rows := d.differing
	d.differing = nil
	return d.Stage(rows)
}

// passUpTo takes the confirmed rows before next, or with nil all, for gone.
func (d *Differ) passUpTo(next *protocol.RowID) (err error) {
	const maxGone = 20_000
	for !d.ended {
		if len(d.page) == 0 {
			if d.page, err = d.Read(d.last); len(d.page) == 0 || err != nil {
				d.ended = true
				return err
			}
			d.last = d.page[len(d.page)-1].RowID
		}
		if next != nil && compareRows(d.page[0].RowID, *next) >= 0 {
			return nil
		}
		d.differing, d.page = append(d.differing, protocol.RowState{RowID: d.page[0].RowID}), d.page[1:]
		if len(d.differing) >= maxGone {
			if err := d.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// ClearStage drops some of what an unfinished snapshot has left, and reports whether there may be more.
func (s *ScopeTx) ClearStage() (more bool, err error) {
	n, err := s.tx.Exec(`DELETE FROM hostd_staged WHERE scope = ?1 AND (collection, key) IN (SELECT collection, key FROM hostd_staged WHERE scope = ?1 LIMIT 20000)`, s.name)
	return n > 0, err
}

// StagedRow is a row that is ready for Stage.
type StagedRow struct {
	protocol.RowState
	kind int64
}

// PrepareStage checks rows, which needs no lock.
func PrepareStage(rows []protocol.RowState) []StagedRow {
	staged := slices.Grow([]StagedRow(nil), len(rows))
	for _, row := range rows {
		next := StagedRow{row, stagedOdd}
		if shown, _ := checkUpstreamRow(row); shown != nil && bytes.Equal(shown, row.Value) { // nil if it is invalid
			next.kind = stagedPlain
		}
		staged = append(staged, next)
	}
	return staged
}

// Stage adds rows to the snapshot. With them, loaded of total have come.
func (s *ScopeTx) Stage(rows []StagedRow, loaded, total int64) error {
	for _, row := range rows {
		if err := s.tx.Do(`INSERT INTO hostd_staged VALUES(?, ?, ?, ?, ifnull(CAST(? AS TEXT), ''))`, s.name, row.Collection, row.Key, row.kind, blobOrNull(row.Value)); err != nil {
			return err
		}
	}
	return s.tx.Do(`UPDATE hostd_scopes SET loaded = ?, total = ? WHERE name = ?`, loaded, total, s.name)
}

// MarkRewritten notes which of the staged rows the upstream has written since it was restored.
func (s *ScopeTx) MarkRewritten(rows []protocol.RowID) error {
	for _, row := range rows {
		if err := s.tx.Do(`UPDATE hostd_staged SET plain = ? WHERE scope = ? AND collection = ? AND key = ?`, int64(stagedRewritten), s.name, row.Collection, row.Key); err != nil {
			return err
		}
	}
	return nil
}
