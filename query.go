package hostd

import (
	"context"
	"encoding/json"
	"iter"
	"math"
	"slices"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/adapter/model"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/query"
)

// Query selects rows of a collection. The zero Query is every row, by key.
// docs/queries.md describes filters and orders.
type Query struct {
	// Where is a filter, as text such as "age >= ? and not done" or as a JSON tree.
	Where string
	// Args are the values of the question marks in Where. A slice is a list for in.
	Args []any
	// OrderBy is an order, as text such as "age desc, name" or as JSON. Ties go by key.
	OrderBy string
	// Limit is the most rows to return, such as new(20). nil is no limit.
	Limit  *int
	Offset int
	// After is the Next of the page before. Offset counts from there.
	After string
}

// Validate returns the error that q would get on any collection, without a
// database. One in the text of a filter or an order wraps a [*query.SyntaxError].
func (q Query) Validate() error {
	_, err := q.compile()
	return err
}

func (q Query) compile() (query.Query, error) {
	compiled := query.Query{Offset: q.Offset, After: q.After}
	if q.Limit != nil {
		compiled.Limit = new(*q.Limit)
	}
	var err error
	if q.Where != "" || len(q.Args) > 0 {
		compiled.Where, err = query.Parse(q.Where, q.Args...)
	}
	if err == nil {
		compiled.OrderBy, err = query.ParseOrder(q.OrderBy)
	}
	if err == nil {
		err = compiled.Validate()
	}
	if err != nil {
		return query.Query{}, protocol.Errorf(protocol.Invalid, "%w", err)
	}
	return compiled, nil
}

// snapshot checks q and the collection's name, and runs read at one version.
func (c *Collection[T]) snapshot(ctx context.Context, q Query, read func(conn *adapter.Conn, q query.Query, version int64) error) error {
	compiled, err := c.compile(q)
	if err != nil {
		return err
	}
	return c.db.member.Snapshot(ctx, func(conn *adapter.Conn, version int64) error { return read(conn, compiled, version) })
}

func (c *Collection[T]) compile(q Query) (query.Query, error) {
	if err := protocol.CheckCollection(c.name); err != nil {
		return query.Query{}, err
	}
	return q.compile()
}

// Query streams q's rows as they were at one version. The WAL cannot shrink
// until the loop ends.
func (c *Collection[T]) Query(ctx context.Context, q Query) iter.Seq2[Row[T], error] {
	return func(yield func(Row[T], error) bool) {
		err := c.snapshot(ctx, q, func(conn *adapter.Conn, q query.Query, _ int64) error {
			return conn.Query(ctx, c.name, q, func(stored protocol.Row) bool { return yield(c.decode(stored)) })
		})
		if err != nil {
			yield(Row[T]{}, err)
		}
	}
}

// Page is a query's rows at one version.
type Page[T any] struct {
	Rows    []Row[T] `json:"rows"`
	Version int64    `json:"version"`
	// Next is the [Query.After] of the next page, or empty if this is the last.
	// Commits between pages neither repeat nor skip a row that keeps its place.
	Next string `json:"next,omitempty"`
}

// Page returns all of q's rows at once, and how to go on past its limit.
func (c *Collection[T]) Page(ctx context.Context, q Query) (Page[T], error) {
	var page Page[T]
	compiled, err := c.compile(q)
	if err != nil {
		return page, err
	}
	limit := math.MaxInt
	if q.Limit != nil && *q.Limit > 0 && *q.Limit < limit {
		limit = *q.Limit
		compiled.Limit = new(limit + 1) // one more tells whether there is a next page
	}
	stored, version, err := c.db.member.Query(ctx, c.name, compiled)
	if err != nil {
		return page, err
	}
	if page.Version = version; len(stored) > limit {
		stored = stored[:limit]
		order, last := compiled.OrderBy, stored[limit-1]
		page.Next = order.Cursor(order.Position(last.Key, last.Value))
	}
	page.Rows, err = c.decodeAll(stored)
	return page, err
}

func (c *Collection[T]) decodeAll(stored []protocol.Row) (rows []Row[T], err error) {
	rows = make([]Row[T], len(stored))
	for i := range stored {
		if rows[i], err = c.decode(stored[i]); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// Count counts the rows that match a filter, or all if it is empty.
func (c *Collection[T]) Count(ctx context.Context, where string, args ...any) (n int64, err error) {
	err = c.snapshot(ctx, Query{Where: where, Args: args}, func(conn *adapter.Conn, q query.Query, _ int64) error {
		n, err = conn.Count(ctx, c.name, q.Where)
		return err
	})
	return n, err
}

// Plan is how a query would run. Only Index is stable enough for programs.
type Plan struct {
	// Index is the one that the query reads, or nil if it goes by key.
	Index *Index `json:"index"`
	// Steps is SQLite's query plan for SQL.
	Steps []string `json:"steps"`
	SQL   string   `json:"sql"`
}

// Explain says how q would run.
func (c *Collection[T]) Explain(ctx context.Context, q Query) (plan Plan, err error) {
	err = c.snapshot(ctx, q, func(conn *adapter.Conn, q query.Query, _ int64) error {
		statement, steps, err := conn.QueryPlan(ctx, c.name, q)
		if plan = (Plan{Steps: steps, SQL: statement.SQL}); statement.Index != nil {
			plan.Index = new(describeIndex(c.name, *statement.Index))
		}
		return err
	})
	return plan, err
}

// DeleteWhere removes the rows that match a filter when the commit applies.
// Its result is their number. An empty filter is invalid: see [Truncate].
func DeleteWhere(collection, where string, args ...any) Op {
	op := Op{Kind: OpDelete, Collection: collection}
	filter, err := query.Parse(where, args...)
	if err != nil {
		return model.WithError(op, protocol.Errorf(protocol.Invalid, "%w", err))
	}
	op.Where, err = filter.MarshalJSON()
	return model.WithError(op, err)
}

// DeleteWhere commits the op [DeleteWhere], and returns how many rows it removed.
func (c *Collection[T]) DeleteWhere(ctx context.Context, where string, args ...any) (n int64, err error) {
	receipt, err := c.commit(ctx, DeleteWhere(c.name, where, args...), nil)
	if err != nil {
		return 0, err
	}
	err = json.Unmarshal(receipt.Results[0], &n)
	return n, protocol.Typed(err)
}

// ErrUnique is the conflict of a write that a unique index or another constraint refuses.
var ErrUnique = protocol.ErrUnique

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
		return model.WithError(op, err)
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
	return member.Read(ctx, db.member, func(conn *adapter.Conn) ([]Index, error) {
		all := []Index{}
		err := conn.Indexes(ctx, collection, func(collection string, x query.Index) { all = append(all, describeIndex(collection, x)) })
		return all, err
	})
}
