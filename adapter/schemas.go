package adapter

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/hostd/hostd/internal/protocol"
)

// Schema is a collection's schema version, or 0 if it was never given one.
func (c *Conn) Schema(collection string) (int64, error) {
	r, err := c.QueryRow(`SELECT schema FROM hostd_collections WHERE name = ?`, collection)
	if r == nil {
		return 0, err
	}
	return r.Int(0), nil
}

// HasRows reports whether a collection has any row.
func (c *Conn) HasRows(collection string) (bool, error) {
	r, err := c.QueryRow(`SELECT 1 FROM hostd_documents WHERE collection = ? LIMIT 1`, collection)
	return r != nil, err
}

// SchemaMismatch is the refusal of a member whose version is not the stored one.
func SchemaMismatch(collection string, member, stored int64) error {
	remedy := "upgrade this program"
	if member > stored {
		remedy = "migrate the collection first"
	}
	return protocol.Coded(protocol.Conflict, protocol.CodeSchema,
		"%q is at schema version %d, so a member at version %d cannot write to it: %s", collection, stored, member, remedy)
}

func (tx *Tx) checkSchemas(schemas map[string]int64) error {
	if len(schemas) == 0 {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(schemas)) {
		info, err := tx.Collection(name)
		if err != nil {
			return err
		}
		if info.Schema != schemas[name] {
			return SchemaMismatch(name, schemas[name], info.Schema)
		}
	}
	return nil
}

// SetSchema stores a collection's schema version.
func (tx *Tx) SetSchema(collection string, version int64) error {
	clear(tx.collections)
	return tx.Do(`INSERT INTO hostd_collections(name, schema) VALUES(?, ?) ON CONFLICT DO UPDATE SET schema = excluded.schema`, collection, version)
}

// BeginMigration is SetSchema for a commit whose ops bring the rows to that version.
func (tx *Tx) BeginMigration(collection string, version int64) error {
	if err := tx.observeOp(&protocol.Op{Kind: protocol.OpSchema, Collection: collection, Value: strconv.AppendInt(nil, version, 10)}); err != nil {
		return err
	}
	return tx.SetSchema(collection, version)
}

// GiveUpAt has ApplyPart fail once a time has passed, between its steps.
func (tx *Tx) GiveUpAt(deadline time.Time) { tx.overdue = deadline }

// ApplyPart adds the ops of a request without SQL to the commit under way, with
// no receipt, and returns their results. After any error the transaction must be rolled back.
func (tx *Tx) ApplyPart(r *protocol.Request) (results string, err error) {
	if err := tx.checkSchemas(r.Schemas); err != nil {
		return "", err
	}
	tx.request = r
	return tx.applyOps(context.Background(), r.Ops)
}
