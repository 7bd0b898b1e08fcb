package query

import (
	"fmt"
	"slices"
	"strings"
)

// Table is a collection as a statement will find it.
type Table struct {
	Collection string
	// Native are its indexes that are SQLite's own, and Keyed the others.
	Native []Index
	Keyed  []*Keyed
	// Stale says that hostd_stale lists rows of it, whose entries in Keyed may be wrong.
	Stale bool
	// Renumbered says that its rows may have other rowids than their entries have.
	Renumbered bool
	// ExpiredBy, unless 0, leaves out the rows that hostd_expiry has expire by then.
	ExpiredBy int64
	// At, if set, is the version as of which the rows are read. The table then has no indexes.
	At *int64
}

// Statement is SQL on hostd_rows. A user's values are all in Args.
type Statement struct {
	SQL  string
	Args []any
	// Index points to the first of the table's that the statement reads, if any.
	Index *Index
}

// Select returns the statement that yields q's rows in order, as the columns
// key, version, meta and value. It takes no notice of a grouping.
func (t Table) Select(q Query) (Statement, error) {
	if err := q.Validate(); err != nil {
		return Statement{}, err
	}
	s, index := t.search(q)
	sql := t.pastSQL(s.compiler) + s.rowsSQL() + " LIMIT " + s.bind(q.limit()) + " OFFSET " + s.bind(int64(q.Offset))
	return Statement{sql, s.args, index}, nil
}

// Count returns the statement that counts the rows for which a filter is true.
func (t Table) Count(where Expr) Statement {
	s, index := t.search(Query{Where: where})
	seek := s.seekSQL(len(s.bounds))
	from := s.entriesSQL(seek)
	// Another program's REPLACE can delete a row through a unique index, which no trigger sees.
	if s.keyed == nil || s.testsRows || slices.ContainsFunc(t.Native, func(x Index) bool { return x.Unique }) {
		from = s.fromSQL(seek)
	}
	sql := t.pastSQL(s.compiler) + "SELECT count(*)" + from
	return Statement{sql, s.args, index}
}

// Count is [Table.Count] with only indexes that are SQLite's own. Programs could reach it in the first release.
func (e Expr) Count(collection string, indexes []Index) Statement {
	return Table{Collection: collection, Native: indexes}.Count(e)
}

func (t Table) btrees() (all []btree) {
	for i := range t.Native {
		all = append(all, t.Native[i].btrees(t.Collection)...)
	}
	for _, k := range t.Keyed {
		all = append(all, k.btrees()...)
	}
	return all
}

// search returns the one that gives q's rows. If no single b-tree has each of them just
// once, it goes through a list of keys, which other searches contribute to.
func (t Table) search(q Query) (*search, *Index) {
	c := &compiler{}
	terms, _ := beforeKey(q.OrderBy)
	branches := chooseBranches(t.btrees(), q.Where, terms)
	if b := branches[0]; len(branches) == 1 && (b.keyed == nil || !t.Stale && !b.keyed.lists()) {
		return newSearch(c, t, q, b), b.index
	}
	var index *Index
	var lists []string
	for _, b := range branches {
		if index == nil {
			index = b.index
		}
		lists = append(lists, t.keysSQL(c, q, b))
		if b.keyed != nil && b.keyed.lists() {
			lists = append(lists, fmt.Sprintf("SELECT key FROM %s WHERE r0=%d", b.keyed.Table(), unlisted))
		}
	}
	if t.Stale && slices.ContainsFunc(branches, func(b branch) bool { return b.keyed != nil }) {
		lists = append(lists, "SELECT key FROM hostd_stale WHERE collection="+c.bind(t.Collection))
	}
	s := newSearch(c, t, q, branch{conditions: q.Where.root.flatten(opAnd)})
	s.filter = append(s.filter, "key IN ("+strings.Join(lists, " UNION ALL ")+")")
	return s, index
}

// keysSQL lists at least the keys of a branch's rows that are within q's reach.
func (t Table) keysSQL(c *compiler, q Query, b branch) string {
	repeatsRows := b.keyed != nil && b.keyed.lists() && b.pinned == 0
	if b.index != nil && (q.reach() < 0 || repeatsRows) {
		s := newSearch(c, t, Query{}, branch{plan: b.plan})
		return "SELECT key" + s.entriesSQL(s.seekSQL(len(s.bounds)))
	}
	return "SELECT key FROM (" + newSearch(c, t, q, b).rowsSQL() + " LIMIT " + c.bind(q.reach()) + ")"
}
