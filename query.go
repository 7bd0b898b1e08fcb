package hostd

import (
	"context"
	"iter"
	"math"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/query"
)

// Query selects rows of a collection. The zero Query is every row, by key.
// docs/queries.md describes filters and orders.
type Query struct {
	// Where is a filter, as text such as "age >= ? and not done" or as a JSON tree.
	Where string
	// Args are the values of the question marks in Where, GroupBy, Select and OrderBy, in that order.
	// A slice is a list for in. A time.Time compares by instant, whatever the zones.
	Args []any
	// OrderBy is an order, as text such as "age desc, name" or as JSON. Ties go by key.
	OrderBy string
	// Limit is the most rows to return, such as new(20). nil is no limit.
	Limit  *int
	Offset int
	// After is the Next of the page before. Offset counts from there.
	After string
	// GroupBy, such as "state", and Select, such as "count() as n, sum(cost) as cost", make the result
	// a row for each group, whose value has those fields. OrderBy and the rest then apply to the groups.
	GroupBy, Select string
}

// Validate returns the error that q would get on any collection, without a
// database. One in the text of a filter or an order wraps a [*query.SyntaxError].
func (q Query) Validate() error {
	_, err := q.compile()
	return err
}

func (q Query) compile() (query.Query, error) {
	compiled, err := query.Text{Where: q.Where, GroupBy: q.GroupBy, Select: q.Select, OrderBy: q.OrderBy, Args: q.Args}.Parse()
	if compiled.Offset, compiled.After = q.Offset, q.After; q.Limit != nil {
		compiled.Limit = new(*q.Limit)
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
	return c.reads().Snapshot(ctx, func(conn *adapter.Conn, version int64) error { return read(conn, compiled, version) })
}

func (c *Collection[T]) compile(q Query) (query.Query, error) {
	if err := protocol.CheckCollection(c.name); err != nil {
		return query.Query{}, err
	}
	compiled, err := q.compile()
	c.db.member.HintAtQuotes(c.name, compiled.Where)
	return compiled, err
}

// Query streams q's rows as they were at one version. The WAL cannot shrink
// until the loop ends.
func (c *Collection[T]) Query(ctx context.Context, q Query) iter.Seq2[Row[T], error] {
	return func(yield func(Row[T], error) bool) {
		if c.tx != nil {
			c.queryInTx(ctx, q, yield)
			return
		}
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
	stored, version, err := c.reads().Query(ctx, c.name, compiled)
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
