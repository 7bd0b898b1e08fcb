package query

import (
	"fmt"
	"slices"
	"strings"
)

// search builds the SQL for the rows of one branch of a query.
type search struct {
	*compiler
	plan
	table Table
	query Query
	// filter is what a row is tested by, besides the bounds. testsRows says that it asks more than the collection.
	filter    []string
	testsRows bool
	// terms is the query's order up to the first term that is the key, after
	// which nothing matters; keyDescending is the direction of that term.
	terms         Order
	keyDescending bool
}

func beforeKey(order Order) (terms Order, keyDescending bool) {
	if i := slices.IndexFunc(order, func(t Term) bool { return t.Expr.root.op == opKey }); i >= 0 {
		return order[:i], order[i].Descending
	}
	return order, false
}

func newSearch(c *compiler, t Table, q Query, b branch) *search {
	s := &search{compiler: c, plan: b.plan, table: t, query: q}
	if s.terms, s.keyDescending = beforeKey(q.OrderBy); s.index == nil {
		s.order = s.terms
	}
	var tests []string
	if open := slices.DeleteFunc(slices.Clone(b.conditions), s.decided); len(open) > 0 {
		condition := joinSQL("AND", mapped(open, s.condition))
		if s.index != nil {
			// Hidden from SQLite's planner, which might seek by the wrong term.
			condition = "CASE WHEN " + condition + " THEN 1 END"
		}
		tests = append(tests, condition)
	}
	const sameRow = "x.collection=hostd_rows.collection AND x.key=hostd_rows.key"
	if t.Stale && s.keyed != nil {
		tests = append(tests, "NOT EXISTS(SELECT 1 FROM hostd_stale x WHERE "+sameRow+")")
	}
	if t.ExpiredBy != 0 {
		tests = append(tests, "NOT EXISTS(SELECT 1 FROM hostd_expiry x WHERE "+sameRow+" AND x.version=hostd_rows.version AND x.at<="+s.bind(t.ExpiredBy)+")")
	}
	s.filter, s.testsRows = append([]string{s.collectionSQL()}, tests...), len(tests) > 0
	return s
}

// decided reports whether the seek finds only rows for which a term is true.
// After a cursor it may not, as that takes the place of some bounds.
func (s *search) decided(n *node) bool {
	return s.query.After == "" && slices.ContainsFunc(s.bounds, func(b bounds) bool { return b.decides(n) })
}

func (s *search) collectionSQL() string {
	if s.index != nil && s.keyed == nil {
		return s.index.coverSQL(s.table.Collection)
	}
	return "collection=" + s.bind(s.table.Collection)
}

// rowsSQL selects the rows in order, from the query's cursor on.
func (s *search) rowsSQL() string {
	if s.query.After == "" {
		return s.selectSQL(0, s.seekSQL(len(s.bounds)))
	}
	after, _ := s.query.OrderBy.ParseCursor(s.query.After) // the query is valid
	return s.afterSQL(after)
}

// seekSQL spells the bounds of the first n fields.
func (s *search) seekSQL(n int) []string {
	var terms []string
	for i := range n {
		terms = append(terms, s.bounds[i].seekSQL(s, s.fields[i])...)
	}
	return terms
}

func (s *search) btreeSQL() string {
	switch {
	case s.keyed != nil:
		return s.keyed.Table() + " AS " + s.keyed.id + " INDEXED BY " + s.name
	case s.index != nil:
		return "hostd_rows INDEXED BY " + s.name
	}
	return "hostd_rows"
}

// entriesSQL reads the b-tree alone, and so tests no row.
func (s *search) entriesSQL(terms []string) string {
	cover := "true"
	if s.keyed == nil {
		cover = s.collectionSQL()
	}
	return " FROM " + s.btreeSQL() + " WHERE " + strings.Join(slices.Concat(terms, []string{cover}), " AND ")
}

func (s *search) fromSQL(terms []string) string {
	from := s.btreeSQL()
	if s.keyed != nil && s.table.Renumbered {
		from += " CROSS JOIN hostd_rows INDEXED BY hostd_rows_key USING(key)"
	} else if s.keyed != nil {
		from, terms = from+" CROSS JOIN hostd_rows NOT INDEXED USING(key)", slices.Concat(terms, []string{"hostd_rows.rowid=row_id"})
	}
	return " FROM " + from + " WHERE " + strings.Join(slices.Concat(terms, s.filter), " AND ")
}

// termColumns reads a term from the index's entry if that has it, and otherwise from the document.
func (s *search) termColumns(t Term) (rank, val string) {
	if s.keyed.field(t) >= 0 {
		return s.keyed.termColumns(t)
	}
	return s.compiler.termColumns(t)
}

// bindColumn gives a value to compare with a term's.
func (s *search) bindColumn(t Term, v value) string {
	if s.keyed.field(t) >= 0 {
		return s.bind(v.stored())
	}
	return s.bind(v.column())
}

func (s *search) sortColumns(order Order) []column {
	columns := columnsOf(order, s.termColumns)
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
		k.values = append(k.values, fmt.Sprint(t.rank(values[i])), s.bindColumn(t, values[i]))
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
func (s *search) afterSQL(after Position) string {
	values, ok := s.seekable(after)
	if !ok {
		return s.selectSQL(0, append(s.seekSQL(len(s.bounds)), s.keyset(s.terms, after.values, after.key).pastFrom(0)))
	}
	k := s.keyset(s.order, values, after.key)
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
		runs = append(runs, "SELECT * FROM ("+s.selectSQL(tied, terms)+" LIMIT "+s.bind(s.query.reach())+")")
	}
	return strings.Join(runs, " UNION ALL ")
}

// runBoundsSQL spells the bounds for a run that ties with the cursor on so many
// columns. It leaves out those that the cursor replaces, lest SQLite seek by them.
func (s *search) runBoundsSQL(tied int) []string {
	terms := s.seekSQL(s.pinned)
	for i, b := range s.bounds[s.pinned:] {
		field := s.fields[s.pinned+i]
		seek := b.seekSQL(s, field)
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
