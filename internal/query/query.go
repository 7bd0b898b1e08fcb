package query

import (
	"cmp"
	"errors"
	"fmt"
)

// Query selects rows of one collection. The zero Query is every row, by key.
type Query struct {
	Where   Expr   `json:"where,omitzero"`
	OrderBy Order  `json:"orderBy,omitzero"`
	Limit   *int   `json:"limit,omitzero"` // nil for no limit
	Offset  int    `json:"offset,omitzero"`
	After   string `json:"after,omitzero"` // from [Order.Cursor]; Offset counts from there
	// Grouping, unless nil, makes groups of the rows that match. OrderBy and the rest then apply to those.
	Grouping *Grouping `json:"-"`
}

// Text is the parts of a query as they were written, as text or as JSON. Each may be empty.
type Text struct {
	Where, GroupBy, Select, OrderBy string
	// Args are the values of the question marks in all four, in that order.
	Args []any
}

// Parse returns the query, with no limit.
func (t Text) Parse() (q Query, err error) {
	values := &bindings{args: t.Args}
	if t.Where != "" || len(t.Args) > 0 && t.GroupBy+t.Select+t.OrderBy == "" {
		q.Where, err = parseFilter(t.Where, values)
	}
	if err == nil && t.GroupBy+t.Select != "" {
		q.Grouping, err = parseGrouping(t.GroupBy, t.Select, values)
	}
	if err == nil {
		q.OrderBy, err = parseOrder(t.OrderBy, values)
	}
	if err == nil && q.Grouping != nil {
		q.OrderBy, err = q.Grouping.resolve(q.OrderBy)
	}
	if err == nil {
		err = values.checkUsedUp(cmp.Or(t.Where, t.OrderBy, t.Select, t.GroupBy))
	}
	return q, err
}

// Validate reports why q cannot run.
func (q Query) Validate() error {
	if q.Limit != nil && *q.Limit < 0 || q.Offset < 0 {
		return errors.New("limit and offset cannot be negative")
	}
	err := cmp.Or(q.OrderBy.validate(), q.Where.root.checkSingle())
	for _, t := range q.OrderBy {
		err = cmp.Or(err, t.Expr.root.checkSingle())
	}
	if err == nil && q.After != "" {
		_, err = q.OrderBy.ParseCursor(q.After)
	}
	return err
}

// Canonical returns a text that is the same for queries that differ only in
// form. Queries with the same text have the same result.
func (q Query) Canonical() string {
	return fmt.Sprintf("%q %q %d %d %q", q.Where.Canonical(), q.OrderBy.Canonical(), q.limit(), q.Offset, q.After)
}

func (q Query) limit() int64 {
	if q.Limit == nil {
		return -1
	}
	return int64(*q.Limit)
}

// reach is how many rows q goes through, or -1 for all.
func (q Query) reach() int64 {
	if q.Limit == nil {
		return -1
	}
	return max(q.limit()+int64(q.Offset), -1) // an overflow is as good as no limit
}
