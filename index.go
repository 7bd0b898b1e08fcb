package hostd

import (
	"context"
	"slices"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/adapter/model"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/query"
	"github.com/hostd/hostd/internal/upkeep"
)

// ErrUnique is the conflict of a write that a unique index or another constraint refuses.
var ErrUnique = protocol.ErrUnique

// Index speeds up queries with equality on its first fields, a range on the
// next, and an order on the rest, as declared or with every direction reversed.
// It has no name of the user's: its definition identifies it.
type Index struct {
	// Fields are written like an order: "country, population desc", "lower(email)" or
	// "name collate 'sv'". "each(labels)" serves membership, and "words(title)" matches.
	Fields string `json:"fields"`
	// Where makes the index partial. It serves queries whose filter repeats it.
	Where string `json:"where,omitempty"`
	// Unique refuses two rows that are equal in all Fields, unless one of those
	// is null or missing. They must be plain fields.
	Unique bool `json:"unique,omitempty"`

	// Collection and ID describe an index that exists, and are ignored in a
	// definition. ID is what SQLite's query plans call it.
	Collection string `json:"collection,omitempty"`
	ID         string `json:"id,omitempty"`
	// Building says that queries cannot use it yet. Adding it again finishes it.
	Building bool `json:"building,omitempty"`
}

func describeIndex(collection string, x query.Index) Index {
	return Index{Fields: x.Fields.String(), Where: x.Where.String(), Unique: x.Unique, Collection: collection, ID: x.ID(collection)}
}

func (x Index) op(kind OpKind, collection string) Op {
	op := Op{Kind: kind, Collection: collection}
	q, err := query.Text{Where: x.Where, OrderBy: x.Fields}.Parse()
	if err != nil {
		return model.WithError(op, protocol.Errorf(protocol.Invalid, "%w", err))
	}
	return protocol.WithValue(op, query.Index{Fields: q.OrderBy, Where: q.Where, Unique: x.Unique})
}

// AddIndex adds an index unless it exists. Other commits wait while a unique one is built.
// Any other on a large collection is built after the commit, in short steps: the call that commits it
// returns once that is done or its context ends, and any member that stays open finishes it.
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
	existing, err := c.storedIndexes(ctx)
	if err != nil {
		return false, err
	}
	if slices.ContainsFunc(existing, func(x adapter.StoredIndex) bool { return x.ID(c.name) == wanted.ID(c.name) && !x.Foreign() }) {
		if c.tx != nil || c.db.member.ReadOnly() {
			return false, nil
		}
		return false, protocol.Typed(upkeep.Build(ctx, c.db.member, c.name))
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
	return describeIndexes(c.storedIndexes(ctx))
}

// Indexes lists the indexes of all collections.
func (db *DB) Indexes(ctx context.Context) ([]Index, error) {
	return describeIndexes(NewCollection[struct{}](db, "").storedIndexes(ctx))
}

// storedIndexes gives those of all collections if c has no name.
func (c *Collection[T]) storedIndexes(ctx context.Context) (stored []adapter.StoredIndex, err error) {
	err = c.reads().Snapshot(ctx, func(conn *adapter.Conn, _ int64) (err error) {
		stored, err = conn.Indexes(ctx, c.name)
		return err
	})
	return stored, err
}

func describeIndexes(stored []adapter.StoredIndex, err error) ([]Index, error) {
	all := make([]Index, len(stored))
	for i, x := range stored {
		all[i] = describeIndex(x.Collection, x.Index)
		all[i].Building = !x.Ready()
	}
	return all, err
}

func addsIndex(ops []Op) bool {
	return slices.ContainsFunc(ops, func(op Op) bool { return op.Kind == protocol.OpIndex })
}

// buildIndexes follows a commit that may have added one. As that was made, what goes wrong here is no error of the caller's.
func (db *DB) buildIndexes(ctx context.Context) {
	if err := upkeep.Build(ctx, db.member, ""); err != nil {
		db.member.Logger().Warn("an index is not built yet", "error", err)
	}
}
