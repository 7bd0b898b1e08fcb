package query

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Index describes an index of one collection.
//
// It serves equality on its first fields, a range on the next, and an order on
// the rest, as declared or with every direction reversed.
type Index struct {
	Fields Order `json:"fields"`
	// Where makes the index partial. A query can use it if the query's filter
	// repeats each of the terms that Where joins with and.
	Where Expr `json:"where,omitzero"`
	// Unique refuses two rows that are equal in all Fields, unless one of those
	// is null or missing.
	Unique bool `json:"unique,omitzero"`
}

// Validate reports why x cannot be built.
func (x Index) Validate() error {
	if len(x.Fields) == 0 {
		return errors.New("an index needs at least one field")
	}
	if err := x.Fields.validate(); err != nil {
		return err
	}
	for i, t := range x.Fields {
		switch n := t.Expr.root; {
		case slices.ContainsFunc(x.Fields[:i], func(other Term) bool { return other.sorts(n) }):
			return fmt.Errorf("the index names %s twice", t.Expr)
		case x.Unique && n.op != opRef:
			return fmt.Errorf("a unique index can only have fields, and %s is none: other programs could not enforce it; store it in a field of its own", t.Expr)
		case n.op == opKey || n.op == opVal:
			return fmt.Errorf("%s needs no index", t.Expr)
		case n.lists() && (len(x.Fields) > 1 || t.Descending || t.NullsFirst):
			return fmt.Errorf("%s is an index by itself: it takes no direction and no other fields", t.Expr)
		case max(t.Expr.Repeats(), x.Where.Repeats()) > maxIndexRepeats:
			return fmt.Errorf("an index can join a field to itself at most %d times", maxIndexRepeats)
		}
	}
	if x.Unique && !x.Where.IsZero() {
		c := compiler{inline: true}
		if c.condition(x.Where.root); c.calls {
			return errors.New("a unique index's filter can only compare fields with values, with in, is, and, or and not")
		}
	}
	return x.Where.root.checkSingle()
}

// maxIndexRepeats keeps what an index computes from one document within 64 MiB.
const maxIndexRepeats = 4

// sorts reports whether t sorts by n.
func (t Term) sorts(n *node) bool { return t.Expr.root.equals(n) }

// String describes x for people.
func (x Index) String() string {
	s := "(" + x.Fields.String() + ")"
	if x.Unique {
		s = "unique " + s
	}
	if !x.Where.IsZero() {
		s += " where " + x.Where.String()
	}
	return s
}

// ID is the same for declarations that differ only in form. SQLite's query plans
// call x so. If x is SQLite's own, it is the start of the name of each of its b-trees.
func (x Index) ID(collection string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %t", collection, x.Fields.Canonical(), x.Where.Canonical(), x.Unique))
	return fmt.Sprintf("hostd_index_%x", sum[:8])
}

// btree is one SQLite index. An Index has two, because ties go by ascending
// key and nulls keep their end in both directions, which no backward scan gives.
type btree struct {
	index  *Index
	name   string
	fields Order
	unique bool
	// keyed is nil if the b-tree is on hostd_rows.
	keyed *Keyed
}

func (x *Index) btrees(collection string) []btree {
	id := x.ID(collection)
	return []btree{{x, id, x.Fields, x.Unique, nil}, {x, id + "_reversed", reversed(x.Fields), false, nil}}
}

func reversed(o Order) Order {
	return mapped(o, func(t Term) Term {
		t.Descending = !t.Descending
		return t
	})
}

// CreateSQL returns the statements that build a valid x of plain fields as SQLite's own.
func (x Index) CreateSQL(collection string) []string {
	return mapped(x.btrees(collection), func(b btree) string {
		var c compiler
		columns := mapped(columnsOf(b.fields, c.termColumns), column.orderSQL)
		kind := "INDEX"
		if b.unique {
			kind, columns = "UNIQUE INDEX", columns[:len(columns)-1]
		}
		return fmt.Sprintf("CREATE %s IF NOT EXISTS %s ON hostd_rows(%s) WHERE %s",
			kind, b.name, strings.Join(columns, ","), x.coverSQL(collection))
	})
}

// DropSQL returns the statements that remove x.
func (x Index) DropSQL(collection string) []string {
	return mapped(x.btrees(collection), func(b btree) string { return "DROP INDEX IF EXISTS " + b.name })
}

// coverSQL selects the rows in x. SQLite uses a partial index only for a
// statement that repeats this. It says IS because with = SQLite would compile
// every statement that has "collection = ?" again for each value bound to it.
func (x Index) coverSQL(collection string) string {
	sql := "collection IS " + literalSQL(collection)
	if !x.Where.IsZero() {
		c := compiler{inline: true}
		sql += " AND CASE WHEN " + c.condition(x.Where.root) + " THEN 1 END"
	}
	return sql
}

// column is one thing that SQL sorts by. A term makes two: rank and value.
type column struct {
	sql        string
	descending bool
}

func (c column) orderSQL() string {
	if c.descending {
		return c.sql + " DESC"
	}
	return c.sql
}

// columnsOf spells o, with the key last.
func columnsOf(o Order, spell func(Term) (rank, val string)) []column {
	var columns []column
	for _, t := range o {
		rank, val := spell(t)
		columns = append(columns, column{rank, t.Descending}, column{val, t.Descending})
	}
	return append(columns, column{sql: "key"})
}

// termColumns computes a term's from the document.
func (c *compiler) termColumns(t Term) (rank, val string) {
	n, absent := t.Expr.root, strconv.Itoa(t.rank(null))
	if n.op == opRef {
		return rankSQL(n.path, absent), valueSQL(n.path)
	}
	scalar := c.scalar(n)
	return coalesceSQL([]string{c.call(callRank, scalar), absent}), c.call(callValue, scalar)
}
