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
		if t.Expr.root.op != opRef {
			return fmt.Errorf("only fields can be indexed, and %s is none; store it in a field of its own", t.Expr)
		}
		if slices.ContainsFunc(x.Fields[:i], func(other Term) bool { return other.sorts(t.Expr.root) }) {
			return fmt.Errorf("the index names %s twice", t.Expr)
		}
	}
	if !x.Where.IsZero() {
		c := compiler{inline: true}
		if c.condition(x.Where.root); c.calls {
			return errors.New("an index's filter can only compare fields with values, with in, is, and, or and not")
		}
	}
	return nil
}

// sorts reports whether t sorts by the field n.
func (t Term) sorts(n *node) bool {
	return n.op == opRef && slices.Equal(t.Expr.root.path, n.path)
}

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

// ID is the same for declarations that differ only in form. It is the start of
// the name of each SQLite index that makes up x.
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
}

func (x *Index) btrees(collection string) []btree {
	id := x.ID(collection)
	reversed := mapped(x.Fields, func(t Term) Term {
		t.Descending = !t.Descending
		return t
	})
	return []btree{{x, id, x.Fields, x.Unique}, {x, id + "_reversed", reversed, false}}
}

// CreateSQL returns the statements that build a valid x.
func (x Index) CreateSQL(collection string) []string {
	return mapped(x.btrees(collection), func(b btree) string {
		var c compiler
		columns := mapped(c.columns(b.fields), column.orderSQL)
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

// columns spells o, with the key last.
func (c *compiler) columns(o Order) []column {
	var columns []column
	for _, t := range o {
		n, absent := t.Expr.root, strconv.Itoa(t.rank(null))
		var rank, val string
		if n.op == opRef {
			rank, val = rankSQL(n.path, absent), valueSQL(n.path)
		} else {
			scalar := c.scalar(n)
			rank, val = coalesceSQL([]string{c.call(callRank, scalar), absent}), c.call(callValue, scalar)
		}
		columns = append(columns, column{rank, t.Descending}, column{val, t.Descending})
	}
	return append(columns, column{sql: "key"})
}
