package outbox

import (
	"bytes"
	"context"
	"database/sql/driver"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
)

// maxSwapChanges bounds the memory that swapping in a snapshot takes.
const maxSwapChanges = 8 << 20

// ClearStage drops what an unfinished snapshot has left.
func (s *ScopeTx) ClearStage() error {
	return s.tx.Do(`DELETE FROM hostd_staged WHERE scope = ?`, s.name)
}

// Stage adds rows to a snapshot that readers do not see yet. With them, loaded of total have come.
func (s *ScopeTx) Stage(rows []protocol.RowState, loaded, total int64) error {
	for _, row := range rows {
		shown, _ := checkUpstreamRow(row) // nil if it is invalid
		if err := s.tx.Do(`INSERT INTO hostd_staged VALUES(?, ?, ?, ?, CAST(? AS TEXT))`,
			s.name, row.Collection, row.Key, bytes.Equal(shown, row.Value), row.Value); err != nil {
			return err
		}
	}
	return s.tx.Do(`UPDATE hostd_scopes SET loaded = ?, total = ? WHERE name = ?`, loaded, total, s.name)
}

// These select collection, key and confirmed value for scope ?1, in the
// collection ?2 and after the key ?3.
const (
	notStaged = ` AND collection = ?2 AND key > ?3
		AND NOT EXISTS (SELECT 1 FROM hostd_staged s WHERE (s.scope, s.collection, s.key) = (?1, ?2, t.key)) ORDER BY key`
	apartGoneSQL   = `SELECT collection, key, NULL FROM hostd_confirmed t WHERE scope = ?1` + notStaged
	visibleGoneSQL = `SELECT collection, key, NULL FROM hostd_rows t
		WHERE NOT EXISTS (SELECT 1 FROM hostd_confirmed c WHERE (c.scope, c.collection, c.key) = (?1, ?2, t.key))` + notStaged
	stagedSQL   = `SELECT collection, key, value FROM hostd_staged s WHERE scope = ?1 AND collection = ?2 AND key > ?3`
	keptApart   = `EXISTS (SELECT 1 FROM hostd_confirmed c WHERE (c.scope, c.collection, c.key) = (?1, ?2, s.key))`
	changedSQL  = stagedSQL + ` AND (value IS NOT (SELECT value FROM hostd_rows WHERE collection = ?2 AND key = s.key) OR ` + keptApart + `) ORDER BY key`
	unpinnedSQL = `SELECT collection, key, value FROM hostd_confirmed c WHERE scope = ?1 AND collection = ?2 AND key > ?3
		AND (aside NOT NULL OR NOT EXISTS (SELECT 1 FROM hostd_outbox_rows WHERE collection = ?2 AND key = c.key)) ORDER BY key`
)

// showAll shows the rows that query selects, a page at a time, as showing them
// changes the tables it reads. It calls between, if not nil, after each page.
func (b *rebase) showAll(query, collection string, between func() error) error {
	const pageBytes = 1 << 20
	for after := ""; ; {
		var page []protocol.RowState
		size := 0
		if err := b.tx.QueryEach(context.Background(), query, []driver.Value{b.name, collection, after}, func(r adapter.Record) bool {
			row := rowStateOf(r)
			page, after = append(page, row), row.Key
			size += 128 + len(row.Key) + len(row.Value)
			return size < pageBytes
		}); err != nil {
			return err
		}
		for _, row := range page {
			if err := b.show(row); err != nil {
				return err
			}
		}
		if size < pageBytes {
			return nil
		}
		if between != nil {
			if err := between(); err != nil {
				return err
			}
		}
	}
}

// Swap makes the staged rows the confirmed ones, as of head, and settles the
// transactions that verdicts place at or before it.
func (s *ScopeTx) Swap(head protocol.Head, verdicts []protocol.Verdict) error {
	if s.Stored.Identity != "" && s.Stored.Identity != head.Identity {
		return protocol.Coded(protocol.Failed, protocol.CodeOtherUpstream, "the scope belongs to another upstream")
	}
	for _, v := range verdicts {
		e, err := s.match(v.ID, v.Request)
		if e != nil && v.Err == nil && v.Seq <= head.Seq {
			err = s.remove(e)
		}
		if err != nil {
			return err
		}
	}
	b := s.rebase(maxSwapChanges)
	for _, collection := range s.Stored.Collections {
		if err := b.swapCollection(collection); err != nil {
			return err
		}
	}
	if err := b.finish(); err != nil {
		return err
	}
	const unbound = ` WHERE scope = ?1 AND collection NOT IN (SELECT name FROM hostd_collections WHERE scope = ?1)`
	if err := s.tx.DoAll([]driver.Value{s.name, asideUnbound},
		`DELETE FROM hostd_confirmed`+unbound,
		`INSERT INTO hostd_confirmed SELECT scope, collection, key, ?2, value FROM hostd_staged`+unbound,
		`UPDATE hostd_scopes SET aside = (SELECT count(*) FROM hostd_confirmed WHERE scope = ?1 AND aside NOT NULL) WHERE name = ?1`,
		`DELETE FROM hostd_staged WHERE scope = ?1`); err != nil {
		return err
	}
	return s.advance(head.Position, head)
}

func (b *rebase) swapCollection(collection string) error {
	for _, gone := range []string{apartGoneSQL, visibleGoneSQL} {
		if err := b.showAll(gone, collection, nil); err != nil {
			return err
		}
	}
	// Once watchers are to get a reset anyway, SQLite can copy the plain new rows by itself.
	copied := false
	copyPlain := func() error {
		if !b.tx.ChangesDropped() || copied {
			return nil
		}
		copied = true
		return b.tx.Do(`INSERT OR IGNORE INTO hostd_rows(collection, key, version, value)
			SELECT collection, key, ?3, value FROM hostd_staged s WHERE scope = ?1 AND collection = ?2 AND plain AND NOT `+keptApart,
			b.name, collection, b.tx.NextVersion())
	}
	// In a collection that shows nothing yet, that is known from the start.
	fresh, err := b.tx.QueryRow(`SELECT count(*), sum(octet_length(value)) FROM hostd_staged WHERE scope = ?1 AND collection = ?2
		AND NOT EXISTS (SELECT 1 FROM hostd_rows WHERE collection = ?2)`, b.name, collection)
	if err != nil {
		return err
	}
	if fresh.Int(1) > maxSwapChanges {
		b.tx.DropChanges()
		if err := copyPlain(); err != nil {
			return err
		}
		if inserted, err := b.tx.QueryRow(`SELECT changes()`); err != nil || inserted.Int(0) == fresh.Int(0) {
			return err
		}
	}
	return b.showAll(changedSQL, collection, copyPlain)
}

// Refresh shows again the rows that the state hash does not vouch for: those
// kept aside, which may fit by now, and those that differ in white space.
func (s *ScopeTx) Refresh() error {
	b := s.rebase(maxSwapChanges)
	for _, collection := range s.Stored.Collections {
		if err := b.showAll(unpinnedSQL, collection, nil); err != nil {
			return err
		}
	}
	return b.finish()
}
