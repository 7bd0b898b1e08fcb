package adapter

import (
	"cmp"
	"context"
	"database/sql/driver"
	"math"
	"time"

	"github.com/hostd/hostd/internal/protocol"
)

// A row's expiry holds only for the version of the row that it names. So a write by a build
// that knows nothing of it clears it, and no trigger is needed. Reads of single rows and of
// whole collections go through the view, which costs nothing in a file without expiry.
const (
	expiryTable  = "hostd_expiry"
	expirySchema = `
CREATE TABLE hostd_expiry(
	collection TEXT NOT NULL, key TEXT NOT NULL, version INTEGER NOT NULL, at INTEGER NOT NULL, PRIMARY KEY(collection, key)) WITHOUT ROWID;
CREATE INDEX hostd_expiry_due ON hostd_expiry(at);
DROP VIEW IF EXISTS hostd_documents;
CREATE VIEW hostd_documents AS SELECT collection, key, value, version, meta FROM hostd_rows r WHERE NOT EXISTS(
	SELECT 1 FROM hostd_expiry x WHERE x.collection = r.collection AND x.key = r.key AND x.version = r.version
	AND x.at <= round((julianday('now') - 2440587.5) * 86400000))`
)

const centuryMs = 100 * 366 * 24 * 60 * 60 * 1000

func checkTTL(ms int64) error {
	if ms < 1 || ms > centuryMs {
		return protocol.Errorf(protocol.Invalid, "a row can live from 1 ms to 100 years, and ttlMs is %d", ms)
	}
	return nil
}

func (c *Conn) now() int64 { return cmp.Or(c.readsAt, time.Now().UnixMilli()) }

// rowAt is Row by another time than the clock's.
func (c *Conn) rowAt(now int64, collection, key string) (protocol.Row, error) {
	row, err := c.storedRow(collection, key)
	if err != nil || row.Value == nil {
		return row, err
	}
	if objects, err := c.objects(); err != nil || !objects.has(expiryTable) {
		return row, err
	}
	if at, err := c.expiryOf(collection, key); err != nil || at != 0 && at <= now {
		return protocol.Row{Key: key}, err
	}
	return row, nil
}

// expiryOf returns 0 for a row that has none.
func (c *Conn) expiryOf(collection, key string) (int64, error) {
	r, err := c.QueryRow(`SELECT at FROM hostd_expiry JOIN hostd_rows USING(collection, key, version) WHERE collection = ? AND key = ?`, collection, key)
	if r == nil {
		return 0, err
	}
	return r.Int(0), nil
}

// hasExpired is false if no row of a collection has expired by a time, in Unix milliseconds.
func (c *Conn) hasExpired(collection string, by int64) (bool, error) {
	if objects, err := c.objects(); err != nil || !objects.has(expiryTable) {
		return false, err
	}
	// Past a few of other collections, it is cheaper to test the rows than to look on.
	r, err := c.QueryRow(`SELECT count(*) = 100 OR max(collection = ?) FROM (SELECT collection FROM hostd_expiry WHERE at <= ? LIMIT 100)`, collection, by)
	return err == nil && r.Int(0) != 0, err
}

// Expiring reports whether any row of a collection may have an expiry.
func (c *Conn) Expiring(collection string) (bool, error) {
	if objects, err := c.objects(); err != nil || !objects.has(expiryTable) {
		return false, err
	}
	r, err := c.QueryRow(`SELECT 1 FROM hostd_expiry WHERE collection = ? LIMIT 1`, collection)
	return r != nil, err
}

// NextExpiry is the earliest, in Unix milliseconds, or math.MaxInt64 if there is none.
func (c *Conn) NextExpiry() (int64, error) {
	if objects, err := c.objects(); err != nil || !objects.has(expiryTable) {
		return math.MaxInt64, err
	}
	r, err := c.QueryRow(`SELECT at FROM hostd_expiry ORDER BY at LIMIT 1`)
	if r == nil {
		return math.MaxInt64, err
	}
	return r.Int(0), nil
}

// expiring is Expiring, remembered.
func (tx *Tx) expiring(collection string) (bool, error) {
	p, err := tx.parts()
	if err != nil || !p.expiry {
		return false, err
	}
	expiring, known := p.expiring[collection]
	if !known {
		if expiring, err = tx.Expiring(collection); err == nil {
			p.expiring[collection] = expiring
		}
	}
	return expiring, err
}

// settleExpiry deletes a row that has expired. Of one that has not, it returns the expiry, or 0.
func (tx *Tx) settleExpiry(collection, key string) (at int64, err error) {
	if expiring, err := tx.expiring(collection); !expiring {
		return 0, err
	}
	if at, err := tx.expiryOf(collection, key); at == 0 || at > tx.now {
		return at, err
	}
	if err := tx.observeOp(&protocol.Op{Kind: protocol.OpDelete, Collection: collection, Key: key}); err != nil {
		return 0, err
	}
	return 0, tx.DeleteRow(collection, key)
}

// setExpiry is for a row that the commit under way has written.
func (tx *Tx) setExpiry(collection, key string, at int64) error {
	p, err := tx.parts()
	if err != nil {
		return err
	}
	if p.expiring[collection] = true; !p.expiry {
		tx.forgetParts()
		if err := tx.Script(context.Background(), expirySchema); err != nil {
			return err
		}
	}
	if err := tx.noteExpiry(collection, key); err != nil {
		return err
	}
	return tx.Do(`INSERT OR REPLACE INTO hostd_expiry VALUES(?, ?, ?, ?)`, collection, key, tx.NextVersion(), at)
}

// clearExpiry clears a row's or, with no key, those of all in the collection.
func (tx *Tx) clearExpiry(collection, key string) error {
	if expiring, err := tx.expiring(collection); !expiring {
		return err
	}
	if err := tx.noteExpiry(collection, key); err != nil {
		return err
	}
	if key == "" {
		return tx.Do(`DELETE FROM hostd_expiry WHERE collection = ?`, collection)
	}
	return tx.Do(`DELETE FROM hostd_expiry WHERE collection = ? AND key = ?`, collection, key)
}

// due lists some rows whose expiry has passed, by collection: those of one or, if that is empty, of all.
func (tx *Tx) due(collection string) (rows []protocol.RowID, err error) {
	err = tx.QueryEach(context.Background(), `SELECT * FROM (
			SELECT collection, key FROM hostd_expiry WHERE at <= ?1 AND ?2 IN ('', collection) ORDER BY at LIMIT 1000
		) ORDER BY collection`, []driver.Value{tx.now, collection}, func(r Record) bool {
		rows = append(rows, protocol.RowID{Collection: r.Text(0), Key: r.Text(1)})
		return true
	})
	return rows, err
}

// expire deletes such a row, or only its expiry if an older build has outdated that.
func (tx *Tx) expire(row protocol.RowID) error {
	if _, err := tx.settleExpiry(row.Collection, row.Key); err != nil {
		return err
	}
	return tx.clearExpiry(row.Collection, row.Key)
}

// expireAll gets a collection's expired rows out of the way of a unique index, and reports whether there were any.
func (tx *Tx) expireAll(collection string) (found bool, err error) {
	if expiring, err := tx.expiring(collection); !expiring {
		return false, err
	}
	for {
		due, err := tx.due(collection)
		for i := 0; i < len(due) && err == nil; i++ {
			err = cmp.Or(tx.expire(due[i]), tx.checkTime())
		}
		if len(due) == 0 || err != nil {
			return found, err
		}
		found = true
	}
}

// DeleteExpired deletes some of the rows that have expired, in a commit for each collection.
func (tx *Tx) DeleteExpired() error {
	if p, err := tx.parts(); err != nil || !p.expiry {
		return err
	}
	due, err := tx.due("")
	for i := 0; i < len(due) && err == nil; i++ {
		err = tx.expire(due[i])
		if last := i == len(due)-1 || due[i+1].Collection != due[i].Collection; err == nil && last && tx.Changed() {
			err = tx.Log("expiry-" + newIdentity())
		}
	}
	return err
}
