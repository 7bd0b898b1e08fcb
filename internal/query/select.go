package query

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Query selects rows of one collection. The zero Query is every row, by key.
type Query struct {
	Where   Expr   `json:"where,omitzero"`
	OrderBy Order  `json:"orderBy,omitzero"`
	Limit   *int   `json:"limit,omitzero"` // nil for no limit
	Offset  int    `json:"offset,omitzero"`
	After   string `json:"after,omitzero"` // from [Order.Cursor]; Offset counts from there
}

// Validate reports why q cannot run.
func (q Query) Validate() error {
	if q.Limit != nil && *q.Limit < 0 || q.Offset < 0 {
		return errors.New("limit and offset cannot be negative")
	}
	err := q.OrderBy.validate()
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

// Statement is SQL on hostd_rows. A user's values are all in Args.
type Statement struct {
	SQL  string
	Args []any
	// Index points to the one among those given that the statement reads, if any.
	Index *Index
}

// Select returns the statement that yields q's rows in order, as the columns
// key, version, meta and value. Each of indexes must exist when it runs.
func (q Query) Select(collection string, indexes []Index) (Statement, error) {
	if err := q.Validate(); err != nil {
		return Statement{}, err
	}
	s := newSearch(collection, q.Where, q.OrderBy, indexes)
	var sql string
	if q.After == "" {
		sql = s.selectSQL(0, s.seekSQL(len(s.bounds)))
	} else {
		after, _ := q.OrderBy.ParseCursor(q.After) // validated above
		sql = s.afterSQL(q, after)
	}
	return s.statement(sql + " LIMIT " + s.bind(q.limit()) + " OFFSET " + s.bind(int64(q.Offset))), nil
}

// Count returns the statement that counts the rows for which e is true.
func (e Expr) Count(collection string, indexes []Index) Statement {
	s := newSearch(collection, e, nil, indexes)
	return s.statement("SELECT count(*)" + s.fromSQL(s.seekSQL(len(s.bounds))))
}

// search builds the statements for one filter and order.
type search struct {
	compiler
	plan
	table  string
	filter []string
	// terms is the query's order up to the first term that is the key, after
	// which nothing matters; keyDescending is the direction of that term.
	terms         Order
	keyDescending bool
}

func newSearch(collection string, where Expr, order Order, indexes []Index) *search {
	s := &search{terms: order, table: "hostd_rows"}
	if i := slices.IndexFunc(order, func(t Term) bool { return t.Expr.root.op == opKey }); i >= 0 {
		s.terms, s.keyDescending = order[:i], order[i].Descending
	}
	if p := choose(collection, where, s.terms, indexes); p != nil {
		s.plan = *p
		s.table += " INDEXED BY " + p.name
		s.filter = []string{p.index.coverSQL(collection)}
	} else {
		s.order = s.terms
		s.filter = []string{"collection=" + s.bind(collection)}
	}
	if !where.IsZero() {
		condition := s.condition(where.root)
		if s.index != nil {
			// Hidden from SQLite's planner, which might seek by the wrong term.
			condition = "CASE WHEN " + condition + " THEN 1 END"
		}
		s.filter = append(s.filter, condition)
	}
	return s
}

func (s *search) statement(sql string) Statement { return Statement{sql, s.args, s.index} }

// seekSQL spells the bounds of the first n fields.
func (s *search) seekSQL(n int) []string {
	var terms []string
	for i := range n {
		terms = append(terms, s.bounds[i].seekSQL(&s.compiler, s.fields[i])...)
	}
	return terms
}

func (s *search) fromSQL(terms []string) string {
	return " FROM " + s.table + " WHERE " + strings.Join(slices.Concat(terms, s.filter), " AND ")
}

func (s *search) sortColumns(order Order) []column {
	columns := s.columns(order)
	columns[len(columns)-1].descending = s.keyDescending
	return columns
}

// selectSQL sorts by the columns of s.order from the given one on. It leaves
// out ranks that the bounds fix: SQLite would not see that they need no sorting.
func (s *search) selectSQL(from int, terms []string) string {
	var order []string
	for i, c := range s.sortColumns(s.order) {
		if i >= from && !s.fixedRank(i) {
			order = append(order, c.orderSQL())
		}
	}
	return "SELECT key,version,meta,value" + s.fromSQL(terms) + " ORDER BY " + strings.Join(order, ",")
}

// fixedRank reports whether the i-th column of s.order is a rank that the bounds fix.
func (s *search) fixedRank(i int) bool {
	return i%2 == 0 && i/2 < len(s.order) && s.bounded(i/2) && s.fields[s.pinned+i/2].sorts(s.order[i/2].Expr.root)
}

// keyset compares rows with a cursor, column by column.
type keyset struct {
	columns []column
	values  []string
}

func (s *search) keyset(order Order, values []value, key string) keyset {
	k := keyset{columns: s.sortColumns(order)}
	for i, t := range order {
		k.values = append(k.values, fmt.Sprint(t.rank(values[i])), s.bind(values[i].column()))
	}
	k.values = append(k.values, s.bind(key))
	return k
}

func (k keyset) at(i int) string { return k.columns[i].sql + " IS " + k.values[i] }

func (k keyset) past(i int) string {
	if k.columns[i].descending {
		return k.columns[i].sql + "<" + k.values[i]
	}
	return k.columns[i].sql + ">" + k.values[i]
}

// pastFrom is true for rows that come after the cursor by the columns from i on.
func (k keyset) pastFrom(i int) string {
	if i == len(k.columns)-1 {
		return k.past(i)
	}
	return "(" + k.past(i) + " OR " + k.at(i) + " AND " + k.pastFrom(i+1) + ")"
}

// afterSQL selects the rows after a cursor. Where an index delivers the order,
// they are the rows that tie with the cursor on all its columns, then those
// that tie on all but the last, and so on. Each such run is one seek, so a late
// page costs no more than the first, however many rows tie.
func (s *search) afterSQL(q Query, after Position) string {
	values, ok := s.seekable(after)
	if !ok {
		return s.selectSQL(0, append(s.seekSQL(len(s.bounds)), s.keyset(s.terms, after.values, after.key).pastFrom(0)))
	}
	k := s.keyset(s.order, values, after.key)
	limit := q.limit()
	if limit >= 0 {
		limit = max(limit+int64(q.Offset), -1) // an overflow is as good as no limit
	}
	var runs []string
	for tied := 2 * s.sorted; tied >= 0; tied-- {
		if s.fixedRank(tied) && tied < 2*s.sorted {
			continue
		}
		var terms []string
		for i := range tied {
			if !s.fixedRank(i) {
				terms = append(terms, k.at(i))
			}
		}
		if tied == 2*s.sorted {
			terms = append(terms, k.pastFrom(tied))
		} else {
			terms = append(terms, k.past(tied))
		}
		terms = append(terms, s.runBoundsSQL(tied)...)
		// The LIMIT also keeps SQLite from dropping the run's ORDER BY.
		runs = append(runs, "SELECT * FROM ("+s.selectSQL(tied, terms)+" LIMIT "+s.bind(limit)+")")
	}
	return strings.Join(runs, " UNION ALL ")
}

// runBoundsSQL spells the bounds for a run that ties with the cursor on so many
// columns. It leaves out those that the cursor replaces, lest SQLite seek by them.
func (s *search) runBoundsSQL(tied int) []string {
	terms := s.seekSQL(s.pinned)
	for i, b := range s.bounds[s.pinned:] {
		field := s.fields[s.pinned+i]
		seek := b.seekSQL(&s.compiler, field)
		switch valueColumn := 2*i + 1; {
		case valueColumn < tied:
			seek = seek[:1]
		case valueColumn > tied || b.equal != nil || i >= s.sorted:
		case field.Descending && b.upper != nil:
			seek = seek[:len(seek)-1]
		case !field.Descending && b.lower != nil:
			seek = slices.Delete(seek, 1, 2)
		}
		terms = append(terms, seek...)
	}
	return terms
}

// seekable returns the cursor's values for s.order, if the index can seek to
// it. It cannot if the cursor comes from a query with another filter, and lies
// outside the values or kinds that this one fixes.
func (s *search) seekable(after Position) ([]value, bool) {
	var values []value
	for i, t := range s.terms {
		v := after.values[i]
		for j, b := range s.bounds {
			if !s.fields[j].sorts(t.Expr.root) {
				continue
			}
			if want := b.sample(); t.rank(v) != t.rank(want) || j < s.pinned && !v.absent() && compare(v, want) != 0 {
				return nil, false
			}
		}
		if !s.pins(t) {
			values = append(values, v)
		}
	}
	return values, s.sorted > 0
}
