package adapter

import (
	"cmp"
	"context"
	"database/sql/driver"
	"slices"

	"github.com/hostd/hostd/internal/query"
)

func (c *Conn) hasStale(collection string) (bool, error) {
	r, err := c.QueryRow(`SELECT 1 FROM hostd_stale WHERE collection = ? LIMIT 1`, collection)
	return r != nil, err
}

// eachStale visits the collections with stale rows that this build can bring up to date.
func (c *Conn) eachStale(indexesOf func(collection string) ([]StoredIndex, error), visit func(collection string, indexes []StoredIndex) error) error {
	for after := ""; ; {
		r, err := c.QueryRow(`SELECT collection FROM hostd_stale WHERE collection > ? ORDER BY collection LIMIT 1`, after)
		if r == nil || r.Text(0) == "" {
			return err
		}
		after = r.Text(0)
		indexes, err := indexesOf(after)
		if err == nil && !slices.ContainsFunc(indexes, StoredIndex.Foreign) {
			err = visit(after, indexes)
		}
		if err != nil {
			return err
		}
	}
}

// NeedsRekey reports whether [Tx.Rekey] has work: others have written to indexed collections.
func (c *Conn) NeedsRekey(ctx context.Context) (needs bool, err error) {
	objects, err := c.objects()
	if err != nil || !objects.has(keyedObjects...) {
		return false, err
	}
	indexesOf := func(collection string) ([]StoredIndex, error) { return c.keyedIndexes(ctx, objects, collection) }
	err = c.eachStale(indexesOf, func(string, []StoredIndex) error { needs = true; return nil })
	return needs, err
}

// Rekey has the transaction bring a short step's worth of stale rows up to date.
func (tx *Tx) Rekey() { tx.rekeyLimit += 500 }

// rekey does so for the rows that the transaction has written, and for a few of those that others left.
func (tx *Tx) rekey() error {
	const ofOthers = 100
	if tx.rekeyLimit == 0 {
		return nil
	}
	if p, err := tx.parts(); err != nil || !p.keyed {
		return err
	}
	return tx.eachStale(tx.keyedOf, func(collection string, indexes []StoredIndex) error {
		var failure error
		var last driver.Value
		err := tx.QueryEach(context.Background(), `SELECT key, s.row_id, s.value, r.rowid, r.value FROM hostd_stale s LEFT JOIN hostd_rows r USING(collection, key)
			WHERE collection = ? ORDER BY key LIMIT ?`, []driver.Value{collection, tx.rekeyLimit + ofOthers}, func(r Record) bool {
			last = r[0]
			before, after := query.Stored{RowID: r.Int(1), Document: r.Bytes(2)}, query.Stored{RowID: r.Int(3), Document: r.Bytes(4)}
			for i := 0; i < len(indexes) && failure == nil; i++ {
				failure = tx.rekeyRow(indexes[i], r.Text(0), before, after)
			}
			return failure == nil
		})
		if err = cmp.Or(failure, err); err != nil {
			return err
		}
		return tx.Do(`DELETE FROM hostd_stale WHERE collection = ? AND key <= ?`, collection, last)
	})
}

func (tx *Tx) rekeyRow(x StoredIndex, key string, before, after query.Stored) error {
	gone, came := x.keyed.Changes(key, before, after)
	if x.building != 0 { // the entries of before may be there or not
		_, came = x.keyed.Changes(key, query.Stored{}, after)
		if err := tx.Do(`INSERT OR IGNORE INTO hostd_rekeyed VALUES(?, ?)`, x.id, key); err != nil {
			return err
		}
	}
	if err := tx.doEach(x.keyed.DeleteSQL, gone); err != nil {
		return err
	}
	return tx.doEach(x.keyed.InsertSQL, came)
}

func (c *Conn) doEach(statement string, entries []query.Entry) (err error) {
	for i := 0; i < len(entries) && err == nil; i++ {
		err = c.Do(statement, entries[i]...)
	}
	return err
}
