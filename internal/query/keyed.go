package query

import (
	"cmp"
	"database/sql/driver"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Keyed is an index whose entries hostd computes, and keeps in a table of its own.
//
// An entry has a rank and a value for each field, in the columns r0, v0, r1 and so
// on, and then the row's key and its rowid, by which it is found faster. A row has one
// entry, none if a partial index leaves it out, or one for each value of each(…) or words(…).
type Keyed struct {
	Index
	// InsertSQL and DeleteSQL take an [Entry]. The first ignores one that is there, and the second its rowid.
	InsertSQL, DeleteSQL string

	id, version string
}

// NewKeyed takes a valid index.
func NewKeyed(collection string, x Index) *Keyed {
	k := &Keyed{Index: x, id: x.ID(collection), version: "1"}
	columns := k.Columns()
	k.InsertSQL = "INSERT OR IGNORE INTO " + k.Table() + " VALUES(?" + strings.Repeat(",?", len(columns)-1) + ")"
	k.DeleteSQL = "DELETE FROM " + k.Table() + " WHERE " + strings.Join(columns[:len(columns)-1], "=? AND ") + "=? AND ? NOT NULL"
	note := func(n *node) {
		if slices.Contains([]string{"lower", "upper", opIlike, opMatches, opWords, opCollate}, n.op) {
			k.version = textVersion
		}
	}
	k.Where.root.walk(note)
	for _, t := range k.Fields {
		t.Expr.root.walk(note)
	}
	return k
}

// KeyedTable names the table of the index with this id. The first release takes
// all that starts with the id for its own.
func KeyedTable(id string) string { return strings.Replace(id, "hostd_index_", "hostd_keys_", 1) }

// IsKeyedTable reports whether a name is that of such a table.
func IsKeyedTable(name string) bool { return keyedTablePattern.MatchString(name) }

var keyedTablePattern = regexp.MustCompile(`^hostd_keys_[0-9a-f]{16}$`)

// Objects names its table, and the index on that if it has one.
func (k *Keyed) Objects() []string {
	if k.lists() {
		return []string{k.Table()}
	}
	return []string{k.Table(), k.Table() + "_reversed"}
}

// Table names the table of its entries.
func (k *Keyed) Table() string { return KeyedTable(k.id) }

// Version is the same for builds that compute the same entries.
func (k *Keyed) Version() string { return k.version }

func (k *Keyed) lists() bool { return k.Fields[0].Expr.root.lists() }

func (k *Keyed) btrees() []btree {
	forward := btree{&k.Index, "sqlite_autoindex_" + k.Table() + "_1", k.Fields, false, k}
	if k.lists() {
		return []btree{forward}
	}
	return []btree{forward, {&k.Index, k.Table() + "_reversed", reversed(k.Fields), false, k}}
}

// field returns the place among the fields of the one that sorts as t does, or -1. k may be nil.
func (k *Keyed) field(t Term) int {
	if k == nil {
		return -1
	}
	return slices.IndexFunc(k.Fields, func(f Term) bool { return f.sorts(t.Expr.root) })
}

// termColumns reads those of a field from the entry.
func (k *Keyed) termColumns(t Term) (rank, val string) {
	i := k.field(t)
	if rank = fmt.Sprint("r", i); t.rank(null) != k.Fields[i].rank(null) {
		rank = fmt.Sprintf("CASE %s WHEN %d THEN %d WHEN %[3]d THEN %[2]d ELSE %[1]s END", rank, rankLow, rankHigh)
	}
	return rank, fmt.Sprint("v", i)
}

// Columns names those of an entry.
func (k *Keyed) Columns() []string {
	return append(mapped(columnsOf(k.Fields, k.termColumns), func(c column) string { return c.sql }), "row_id")
}

// OrderSQL is the order of the entries in their table.
func (k *Keyed) OrderSQL() string { return k.orderSQL(k.Fields) }

func (k *Keyed) orderSQL(o Order) string {
	return strings.Join(mapped(columnsOf(o, k.termColumns), column.orderSQL), ",")
}

// TableSQL makes the empty table.
func (k *Keyed) TableSQL() string {
	sql := fmt.Sprintf("CREATE TABLE %s(%s,key TEXT,row_id INTEGER,PRIMARY KEY(%s)) WITHOUT ROWID",
		k.Table(), strings.Join(k.Columns()[:2*len(k.Fields)], ","), k.OrderSQL())
	for _, b := range k.btrees()[1:] {
		sql += fmt.Sprintf("; CREATE INDEX %s ON %s(%s,row_id)", b.name, k.Table(), k.orderSQL(b.fields))
	}
	return sql
}

// maxListed bounds a row's entries. One that would have more gets a single entry of
// the rank unlisted, and every search of the index looks at it.
const (
	maxListed = 50_000
	unlisted  = rankHigh
)

// entries returns the values of a row's, in order. doc is nil for a missing row.
func (k *Keyed) entries(key string, doc []byte) [][]value {
	row := NewRow(key, doc)
	switch {
	case doc == nil || !row.Matches(k.Where):
		return nil
	case !k.lists():
		return [][]value{row.Position(k.Fields).values}
	}
	values := row.values(k.Fields[0].Expr.root)
	if len(values) > maxListed {
		values = []value{null}
	}
	return mapped(values, func(v value) []value { return []value{v} })
}

// Entry is the values of an entry's columns.
type Entry []driver.Value

// Key is that of the entry's row.
func (e Entry) Key() driver.Value { return e[len(e)-2] }

// Stored is a row as hostd_rows has it. The zero value is a missing one.
type Stored struct {
	RowID    int64
	Document []byte
}

// Changes returns the entries that go and come as a row changes.
func (k *Keyed) Changes(key string, before, after Stored) (gone, came []Entry) {
	had, has := k.entries(key, before.Document), k.entries(key, after.Document)
	only := func(these, others [][]value, rowID int64) (entries []Entry) {
		for _, values := range these {
			if _, shared := slices.BinarySearchFunc(others, values, compareEntries); !shared || before.RowID != after.RowID {
				entries = append(entries, k.entry(values, key, rowID))
			}
		}
		return entries
	}
	return only(had, has, before.RowID), only(has, had, after.RowID)
}

func compareEntries(a, b []value) int { return slices.CompareFunc(a, b, compare) }

func (k *Keyed) entry(values []value, key string, rowID int64) Entry {
	e := make(Entry, 0, 2*len(values)+2)
	for i, v := range values {
		e = append(e, int64(k.Fields[i].rank(v)), v.stored())
	}
	return append(e, key, rowID)
}

// stored is column for an entry, which can have no NULL.
func (v value) stored() driver.Value { return cmp.Or[driver.Value](v.column(), int64(0)) }
