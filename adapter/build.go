package adapter

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"slices"
	"strings"

	"github.com/hostd/hostd/internal/query"
)

// A step of a build reads, or stores, at most so many rows or entries, and bytes.
const stepCount, stepBytes = 2000, 256 << 10

// Unbuilt lists the indexes that wait for [File.Build].
func (c *Conn) Unbuilt(ctx context.Context) ([]StoredIndex, error) {
	objects, err := c.objects()
	if err != nil {
		return nil, err
	}
	all, err := c.keyedWhere(ctx, objects, `building > ?`, int64(0))
	return slices.DeleteFunc(all, StoredIndex.Foreign), err
}

// entriesAfter computes those of the next rows, from the values that the other indexes go by.
// last is the key of the last, or "" if no more follow.
func (c *Conn) entriesAfter(ctx context.Context, x StoredIndex, after string) (entries []query.Entry, last string, err error) {
	rows, size := 0, 0
	err = c.QueryEach(ctx, `SELECT key, value, rowid FROM hostd_rows r WHERE collection = ?1 AND key > ?2
			AND NOT EXISTS(SELECT 1 FROM hostd_stale WHERE collection = ?1 AND key = r.key)
		UNION ALL SELECT key, value, row_id FROM hostd_stale WHERE collection = ?1 AND key > ?2 ORDER BY key`,
		[]driver.Value{x.Collection, after}, func(r Record) bool {
			doc := r.Bytes(1)
			_, own := x.keyed.Changes(r.Text(0), query.Stored{}, query.Stored{RowID: r.Int(2), Document: doc})
			entries = append(entries, own...)
			if rows, size = rows+1, size+len(doc); rows < stepCount && size < stepBytes {
				return true
			}
			last = r.Text(0)
			return false
		})
	return entries, last, err
}

func (tx *Tx) buildIfSmall(x StoredIndex) error {
	entries, last, err := tx.entriesAfter(context.Background(), x, "")
	if err != nil || last != "" {
		return err
	}
	return tx.storeEntries(x, entries, true)
}

var errBuildOver = errors.New("the index was finished or dropped by another")

// storeEntries leaves out the rows that a writer has given theirs since they were read.
func (tx *Tx) storeEntries(x StoredIndex, entries []query.Entry, last bool) error {
	r, err := tx.QueryRow(`SELECT EXISTS(SELECT 1 FROM hostd_rekeyed WHERE id = ?2) FROM hostd_keyed
		WHERE collection = ?1 AND id = ?2 AND building = ?3`, x.Collection, x.id, x.building)
	if r == nil {
		return cmp.Or(err, errBuildOver)
	}
	if r.Int(0) != 0 {
		entries = slices.DeleteFunc(slices.Clone(entries), func(e query.Entry) bool {
			rekeyed, failure := tx.QueryRow(`SELECT 1 FROM hostd_rekeyed WHERE id = ? AND key = ?`, x.id, e.Key())
			err = cmp.Or(err, failure)
			return rekeyed != nil
		})
	}
	if err == nil {
		err = tx.insertAll(x.table(), entries)
	}
	if err != nil || !last {
		return err
	}
	tx.forgetParts()
	return tx.Script(context.Background(), `UPDATE hostd_keyed SET building = NULL WHERE collection = ? AND id = ?;
		DELETE FROM hostd_rekeyed WHERE id = ?`, x.Collection, x.id, x.id)
}

// insertAll puts many entries in one statement, as starting one costs more than an entry.
func (c *Conn) insertAll(table string, entries []query.Entry) error {
	for len(entries) > 0 {
		n := runLength
		if len(entries) < n {
			n = 1
		}
		values := "(?" + strings.Repeat(",?", len(entries[0])-1) + ")"
		if err := c.Do("INSERT OR IGNORE INTO "+table+" VALUES"+values+strings.Repeat(","+values, n-1), slices.Concat(entries[:n]...)...); err != nil {
			return err
		}
		entries = entries[n:]
	}
	return nil
}

// Build gives an index that is not ready the entries of all rows. update runs a write transaction,
// and each is short. Several may build one index at once, and one that stops leaves nothing wrong.
//
// The entries are sorted first, in a temporary table: stored in the order of the rows, each would dirty a page.
func (f *File) Build(ctx context.Context, x StoredIndex, update func(func(*Tx) error) error) (err error) {
	var c *Conn
	if err := f.WhileBusy(ctx, func() (err error) { c, err = f.Connect(); return err }); err != nil {
		return err
	}
	defer c.Close()
	if err := c.stageEntries(ctx, x); err != nil {
		return err
	}
	var entries []query.Entry
	var failure error
	size := 0
	store := func(last bool) error {
		defer func() { entries, size = entries[:0], 0 }()
		return update(func(tx *Tx) error { return tx.storeEntries(x, entries, last) })
	}
	err = c.QueryEach(ctx, `SELECT * FROM temp.entries ORDER BY `+x.keyed.OrderSQL(), nil, func(r Record) bool {
		entries = append(entries, query.Entry(slices.Clone(r)))
		for i := range r {
			size += len(r.Text(i))
		}
		if len(entries) == stepCount || size >= stepBytes {
			failure = store(false)
		}
		return failure == nil
	})
	if err = cmp.Or(failure, err); err == nil {
		err = store(true)
	}
	if errors.Is(err, errBuildOver) {
		return nil
	}
	return f.explained(err)
}

// stageEntries reads in short transactions, which keep no checkpoint back.
func (c *Conn) stageEntries(ctx context.Context, x StoredIndex) error {
	err := c.file.WhileBusy(ctx, func() error {
		return c.Script(ctx, `PRAGMA temp_store = FILE; CREATE TEMP TABLE entries(`+strings.Join(x.keyed.Columns(), ",")+`)`)
	})
	for after, more := "", true; more && err == nil; more = after != "" {
		var entries []query.Entry
		var last string
		err = c.file.WhileBusy(ctx, func() (err error) { entries, last, err = c.entriesAfter(ctx, x, after); return err })
		if after = last; err == nil {
			err = c.insertAll("temp.entries", entries)
		}
	}
	return err
}
