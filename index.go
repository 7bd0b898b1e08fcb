package hostd

import (
	"context"
	"slices"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/adapter/query"
	"github.com/hostd/hostd/internal/protocol"
)

// ErrUnique is the conflict of a write that a unique index or another constraint refuses.
var ErrUnique = sentinel(protocol.Conflict, protocol.CodeUnique, "a constraint refuses the write")

// Index speeds up queries with equality on its first fields, a range on the
// next, and an order on the rest, as declared or with every direction reversed.
// It has no name of the user's: its definition identifies it.
type Index struct {
	// Fields are written like an order: "country, population desc".
	Fields string `json:"fields"`
	// Where makes the index partial. It serves queries whose filter repeats it.
	Where string `json:"where,omitempty"`
	// Unique refuses two rows that are equal in all Fields, unless one of those
	// is null or missing.
	Unique bool `json:"unique,omitempty"`

	// Collection and ID describe an index that exists, and are ignored in a
	// definition. ID is what SQLite's query plans call it.
	Collection string `json:"collection,omitempty"`
	ID         string `json:"id,omitempty"`
}

func describeIndex(collection string, x query.Index) Index {
	return Index{Fields: x.Fields.String(), Where: x.Where.String(), Unique: x.Unique, Collection: collection, ID: x.ID(collection)}
}

func (x Index) op(kind OpKind, collection string) Op {
	op := Op{Kind: kind, Collection: collection}
	q, err := Query{Where: x.Where, OrderBy: x.Fields}.compile()
	if err != nil {
		return protocol.WithError(op, err)
	}
	return protocol.WithValue(op, query.Index{Fields: q.OrderBy, Where: q.Where, Unique: x.Unique})
}

// AddIndex builds an index unless it exists. Other commits wait meanwhile.
func AddIndex(collection string, index Index) Op { return index.op(protocol.OpIndex, collection) }

// DropIndex removes an index. It is ErrNotFound if there is none with this definition.
func DropIndex(collection string, index Index) Op { return index.op(protocol.OpDropIndex, collection) }

// AddIndex commits the op [AddIndex], and reports whether the index was missing.
// If it exists nothing is committed, so a program can call this at every start.
func (c *Collection[T]) AddIndex(ctx context.Context, index Index) (added bool, err error) {
	op := AddIndex(c.name, index)
	if err := Validate([]Op{op}); err != nil {
		return false, err
	}
	wanted, _ := op.Index() // validated above
	existing, err := c.Indexes(ctx)
	if err != nil || slices.ContainsFunc(existing, func(x Index) bool { return x.ID == wanted.ID(c.name) }) {
		return false, err
	}
	_, err = c.commit(ctx, op, nil)
	return err == nil, err
}

// DropIndex commits the op [DropIndex].
func (c *Collection[T]) DropIndex(ctx context.Context, index Index) (Receipt, error) {
	return c.commit(ctx, DropIndex(c.name, index), nil)
}

// Indexes lists the collection's indexes, oldest first.
func (c *Collection[T]) Indexes(ctx context.Context) ([]Index, error) {
	if err := protocol.CheckCollection(c.name); err != nil {
		return nil, err
	}
	return c.db.indexes(ctx, c.name)
}

// Indexes lists the indexes of all collections.
func (db *DB) Indexes(ctx context.Context) ([]Index, error) { return db.indexes(ctx, "") }

func (db *DB) indexes(ctx context.Context, collection string) ([]Index, error) {
	return read(ctx, db, func(conn *adapter.Conn) ([]Index, error) {
		all := []Index{}
		err := conn.Indexes(ctx, collection, func(collection string, x query.Index) { all = append(all, describeIndex(collection, x)) })
		return all, err
	})
}
