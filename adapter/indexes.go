package adapter

import (
	"cmp"
	"context"
	"database/sql/driver"
	"encoding/json"
	"strings"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/query"
	"github.com/hostd/hostd/internal/sqlite"
)

// Indexes visits, oldest first, the indexes of a collection, or of all if that
// is empty. It leaves out any whose b-trees someone has dropped with plain SQL.
func (c *Conn) Indexes(ctx context.Context, collection string, visit func(collection string, index query.Index)) error {
	var damage error
	err := c.QueryEach(ctx, `SELECT id, collection, definition FROM hostd_indexes
		WHERE ?1 IN ('', collection) AND (SELECT count(*) FROM sqlite_schema WHERE name GLOB id || '*') = 2 ORDER BY collection, rowid`,
		[]driver.Value{collection}, func(r Record) bool {
			index, err := (&protocol.Op{Value: r.Bytes(2)}).Index()
			if err != nil {
				damage = protocol.Errorf(protocol.Failed, "the definition of %s in hostd_indexes is damaged: %w", r.Text(0), err)
				return false
			}
			visit(r.Text(1), index)
			return true
		})
	return cmp.Or(err, damage)
}

func (c *Conn) indexesOf(ctx context.Context, collection string) (indexes []query.Index, err error) {
	err = c.Indexes(ctx, collection, func(_ string, index query.Index) { indexes = append(indexes, index) })
	return indexes, err
}

// checkIndex stores the definition in one spelling, so that equal ones hash alike.
func checkIndex(op *protocol.Op) error {
	index, err := op.Index()
	if err == nil {
		op.Value, err = protocol.Marshal(index)
	}
	return err
}

func applyIndex(_ context.Context, tx *Tx, op *protocol.Op, _ protocol.Row) (json.RawMessage, error) {
	index, err := op.Index()
	if err != nil {
		return nil, err
	}
	err = tx.Script(context.Background(), strings.Join(index.CreateSQL(op.Collection), ";"))
	if sqlite.CodeOf(err) == sqlite.Constraint {
		return nil, protocol.Coded(protocol.Conflict, protocol.CodeUnique,
			"%q cannot have the index %s: some of its rows are equal in those fields; order by them to see which", op.Collection, index)
	} else if err != nil {
		return nil, err
	}
	return nil, tx.Do(`INSERT OR IGNORE INTO hostd_indexes VALUES(?, ?, ?)`, index.ID(op.Collection), op.Collection, string(op.Value))
}

func applyDropIndex(_ context.Context, tx *Tx, op *protocol.Op, _ protocol.Row) (json.RawMessage, error) {
	index, err := op.Index()
	if err != nil {
		return nil, err
	}
	if n, err := tx.Exec(`DELETE FROM hostd_indexes WHERE id = ?`, index.ID(op.Collection)); err != nil {
		return nil, err
	} else if n == 0 {
		return nil, protocol.Errorf(protocol.NotFound, "%q has no index %s", op.Collection, index)
	}
	return nil, tx.Script(context.Background(), strings.Join(index.DropSQL(op.Collection), ";"))
}

// uniqueConflict describes the refusal of a document by a unique index in the
// user's terms. It returns any other error as it is.
func (tx *Tx) uniqueConflict(collection, key string, value json.RawMessage, refusal error) error {
	if sqlite.CodeOf(refusal) != sqlite.Constraint {
		return refusal
	}
	indexes, _ := tx.indexesOf(context.Background(), collection) // without them, SQLite's words must do
	for _, index := range indexes {
		if strings.Contains(refusal.Error(), index.ID(collection)) {
			return protocol.Coded(protocol.Conflict, protocol.CodeUnique,
				"row %q in %q equals another row in the index %s: %.200s", key, collection, index, value)
		}
	}
	return refusal
}
