package adapter

import (
	"context"
	"database/sql/driver"
	"encoding/json"

	"github.com/hostd/hostd/internal/protocol"
)

// Version is the number of commits so far.
func (c *Conn) Version() (int64, error) {
	r, err := c.QueryRow(`SELECT max(version) FROM hostd_log`)
	if err != nil {
		return 0, err
	}
	return r.Int(0), nil
}

// Row returns a row. That of a missing one has version 0 and no value.
func (c *Conn) Row(collection, key string) (protocol.Row, error) {
	if c.pastAt != nil {
		return c.pastRow(collection, key, *c.pastAt)
	} else if c.readsAt != 0 {
		return c.rowAt(c.readsAt, collection, key)
	}
	return c.row(`SELECT version, meta, value FROM hostd_documents WHERE collection = ? AND key = ?`, collection, key)
}

// Row also finds one that has expired: for a writer that is there until it is deleted.
func (tx *Tx) Row(collection, key string) (protocol.Row, error) { return tx.storedRow(collection, key) }

func (c *Conn) storedRow(collection, key string) (protocol.Row, error) {
	return c.row(`SELECT version, meta, value FROM hostd_rows WHERE collection = ? AND key = ?`, collection, key)
}

func (c *Conn) row(query, collection, key string) (protocol.Row, error) {
	r, err := c.QueryRow(query, collection, key)
	if r == nil {
		return protocol.Row{Key: key}, err
	}
	return protocol.Row{Key: key, Version: r.Int(0), Meta: r.Bytes(1), Value: r.Bytes(2)}, nil
}

// Rows streams a collection in the order of its keys.
func (c *Conn) Rows(ctx context.Context, collection string, visit func(protocol.Row) bool) error {
	return c.QueryEach(ctx, `SELECT key, version, meta, value FROM hostd_documents WHERE collection = ? ORDER BY key`,
		[]driver.Value{collection}, func(r Record) bool {
			return visit(protocol.Row{Key: r.Text(0), Version: r.Int(1), Meta: r.Bytes(2), Value: r.Bytes(3)})
		})
}

// Meta returns all of a collection's metadata.
func (c *Conn) Meta(ctx context.Context, collection string) (map[string]json.RawMessage, error) {
	meta := map[string]json.RawMessage{}
	return meta, c.QueryEach(ctx, `SELECT name, value FROM hostd_meta WHERE collection = ?`, []driver.Value{collection}, func(r Record) bool {
		meta[r.Text(0)] = r.Bytes(1)
		return true
	})
}

// Collections visits, by name, each collection that has rows or metadata.
func (c *Conn) Collections(ctx context.Context, visit func(name string, rows int64)) error {
	return c.QueryEach(ctx, `SELECT collection, sum(n) FROM (
			SELECT collection, count(*) AS n FROM hostd_documents GROUP BY collection
			UNION ALL SELECT collection, 0 FROM hostd_meta)
		GROUP BY collection ORDER BY collection`, nil, func(r Record) bool {
		visit(r.Text(0), r.Int(1))
		return true
	})
}

// Entries returns a page of the log after a version. If the first one is not
// the next version, the log no longer reaches back that far.
func (c *Conn) Entries(after int64) ([]protocol.Entry, error) {
	const pageBytes = 1 << 20
	var page []protocol.Entry
	size := 0
	err := c.QueryEach(context.Background(), `SELECT version, id, changes FROM hostd_log WHERE version > ? ORDER BY version LIMIT 1024`,
		[]driver.Value{after}, func(r Record) bool {
			page = append(page, protocol.Entry{Version: r.Int(0), ID: r.Text(1), Changes: r.Text(2)})
			size += len(r.Text(2))
			return size < pageBytes
		})
	return page, err
}
