package adapter

import (
	"context"

	"github.com/hostd/hostd/internal/jsondoc"
	"github.com/hostd/hostd/internal/protocol"
)

// This file adds to the entries of history what their triggers cannot know.
// Each note follows the write, so the entry is there, and a rollback takes both.

const (
	// ofRowSQL picks the entries of a row, by ?1 and ?2. With a bare ?1 before an order, SQLite would prepare the statement at each call.
	ofRowSQL = `collection = (?1 || '') AND key = (?2 || '')`
	// entrySQL picks its entry in the commit ?3. An earlier one there is that of another program's write.
	entrySQL = `id = (SELECT id FROM hostd_history WHERE ` + ofRowSQL + ` AND version = ?3 + 0 ORDER BY id DESC)`
)

// records reports whether a collection keeps its history.
func (tx *Tx) records(collection string) (bool, error) {
	p, err := tx.parts()
	if err != nil || !p.history {
		return false, err
	}
	if p.recorded == nil {
		all, err := tx.AllRecorded(context.Background())
		if err != nil {
			return false, err
		}
		p.recorded = make(map[string]bool, len(all))
		for _, recorded := range all {
			p.recorded[recorded.Collection] = true
		}
	}
	return p.recorded[collection], nil
}

// sign comes before each change to a collection. It leaves the author's name where the triggers find it,
// until the transaction ends: so the writes of other programs get none.
func (tx *Tx) sign(collection string) error {
	if records, err := tx.records(collection); !records {
		return err
	}
	var author string
	if tx.request != nil {
		author = tx.request.By
	}
	if stored := tx.authors[collection]; stored != nil && *stored == author {
		return nil
	} else if tx.authors == nil {
		tx.authors = map[string]*string{}
	}
	tx.authors[collection] = &author
	return tx.Do(`UPDATE hostd_recorded SET author = ? WHERE collection = ?`, orNull(author), collection)
}

// noteIncrement lets an undo subtract: the log shows only the sum.
func (tx *Tx) noteIncrement(op *protocol.Op) error {
	if records, err := tx.records(op.Collection); !records {
		return err
	}
	r, err := tx.QueryRow(`SELECT added FROM hostd_history WHERE `+entrySQL, op.Collection, op.Key, tx.NextVersion())
	if r == nil {
		return err
	}
	// If the increments add up to more than int64, they are forgotten, and an undo restores the old value.
	added, _, _ := jsondoc.Incr(r.Bytes(0), op.Field, op.By)
	return tx.noteAdded(op.Collection, op.Key, added)
}

// noteAdded stores the sums by field. An undo believes one only if it fits the values.
func (tx *Tx) noteAdded(collection, key string, sums []byte) error {
	return tx.Do(`UPDATE hostd_history SET added = ?4 WHERE `+entrySQL, collection, key, tx.NextVersion(), orNull(string(sums)))
}

// noteExpiry is called before the expiry of a row is replaced or, with no key, that of all.
func (tx *Tx) noteExpiry(collection, key string) error {
	if records, err := tx.records(collection); !records {
		return err
	}
	const update = `UPDATE hostd_history AS h SET old_expiry = ifnull(old_expiry,
		(SELECT at FROM hostd_expiry x WHERE x.collection = h.collection AND x.key = h.key AND x.version = h.old_version)) WHERE `
	if key == "" {
		return tx.Do(update+`collection = ? AND version = ?`, collection, tx.NextVersion())
	}
	return tx.Do(update+entrySQL, collection, key, tx.NextVersion())
}

// finishHistory ends the transaction for each history that it has added to.
func (tx *Tx) finishHistory() error {
	for collection := range tx.authors {
		if err := tx.Do(`UPDATE hostd_recorded SET author = NULL WHERE collection = ?`, collection); err != nil {
			return err
		}
		if err := tx.pruneHistoryOf(collection); err != nil {
			return err
		}
	}
	return nil
}
