package adapter

import (
	"context"
	"database/sql/driver"
	"time"

	"github.com/hostd/hostd/internal/protocol"
)

// The methods in this file check the bounds of a history and then rely on them, so they must run in a transaction.

// InPast runs reads for which Row, Query and Count see collections as they were at a version.
func (c *Conn) InPast(version int64, read func(*Conn) error) error {
	c.pastAt = &version
	defer func() { c.pastAt = nil }()
	return read(c)
}

// checkPast refuses a version at which a row or, with no key, a whole collection is not known.
func (c *Conn) checkPast(collection, key string, version int64) error {
	head, err := c.Version()
	if err != nil {
		return err
	} else if version < 0 || version > head {
		return protocol.Errorf(protocol.Invalid, "there is no version %d: the database is at version %d", version, head)
	}
	recorded, err := c.requireRecorded(collection)
	if err != nil {
		return err
	} else if version < recorded.Since {
		return historyGone("the history of %q goes back to version %d, and not to %d", collection, recorded.Since, version)
	}
	return c.checkNotPurged(collection, key, version)
}

func (c *Conn) checkNotPurged(collection, key string, version int64) error {
	const purged = `SELECT key, version FROM hostd_purged WHERE collection = ?1 AND ?2 BETWEEN since AND version - 1 `
	var r Record
	var err error
	if key == "" {
		r, err = c.QueryRow(purged+`ORDER BY version DESC LIMIT 1`, collection, version)
	} else {
		r, err = c.QueryRow(purged+`AND key = ?3`, collection, version, key)
	}
	if r == nil {
		return err
	}
	return historyGone("the past of row %q in %q was purged, up to version %d", r.Text(0), collection, r.Int(1))
}

func (c *Conn) pastRow(collection, key string, version int64) (protocol.Row, error) {
	if err := c.checkPast(collection, key, version); err != nil {
		return protocol.Row{}, err
	}
	r, err := c.nextEntry(collection, key, version)
	if err != nil {
		return protocol.Row{}, err
	} else if r == nil {
		return c.storedRow(collection, key)
	}
	return protocol.Row{Key: key, Version: r.Int(3), Meta: r.Bytes(1), Value: r.Bytes(0)}, nil
}

// nextEntry selects a row as the first commit to touch it after a version found it. If there is none, the row is still as it was.
func (c *Conn) nextEntry(collection, key string, version int64) (Record, error) {
	return c.QueryRow(`SELECT old_value, old_meta, old_expiry, old_version FROM hostd_history
		WHERE `+ofRowSQL+` AND version > ?3 + 0 ORDER BY version, id LIMIT 1`, collection, key, version)
}

// Revision is what one commit did to one row. A missing row has no value.
type Revision struct {
	Version  int64
	Time     time.Time
	By       string
	Old, New protocol.Row
}

const revisionsSQL = `SELECT h.version, h.time, h.author, h.key, h.old_meta, h.old_value,
		iif(later.id NOT NULL, later.old_meta, r.meta), iif(later.id NOT NULL, later.old_value, r.value)
	FROM hostd_history h
	LEFT JOIN hostd_history later ON later.id = (
		SELECT id FROM hostd_history WHERE collection = h.collection AND key = h.key AND version >= h.version AND +id > h.id ORDER BY version, id LIMIT 1)
	LEFT JOIN hostd_rows r INDEXED BY hostd_rows_key ON later.id IS NULL AND r.collection = h.collection AND r.key = h.key
	WHERE h.collection = ? AND h.version > ?
		AND NOT EXISTS (SELECT 1 FROM hostd_purged p WHERE p.collection = h.collection AND p.key = h.key AND p.version >= h.version) `

// Revisions streams, oldest first, those after a version: of a row or, with no key, of all.
func (c *Conn) Revisions(ctx context.Context, collection, key string, after int64, visit func(Revision) bool) error {
	recorded, err := c.requireRecorded(collection)
	if err != nil {
		return err
	}
	text, args := revisionsSQL, []driver.Value{collection, max(after, recorded.Since)}
	if key != "" {
		text, args = text+`AND h.key = ? `, append(args, key)
	}
	return c.QueryEach(ctx, text+`ORDER BY h.version, h.id`, args, func(r Record) bool {
		before := protocol.Row{Key: r.Text(3), Meta: r.Bytes(4), Value: r.Bytes(5)}
		left := protocol.Row{Key: r.Text(3), Meta: r.Bytes(6), Value: r.Bytes(7)}
		return before.Value == nil && left.Value == nil || visit(Revision{r.Int(0), time.UnixMilli(r.Int(1)).UTC(), r.Text(2), before, left})
	})
}
