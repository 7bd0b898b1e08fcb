package query

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	trueSQL  = "x'74727565'"
	falseSQL = "x'66616c7365'"
)

var comparisonSQL = map[string]string{opEq: "=", opGt: ">", opGte: ">=", opLt: "<", opLte: "<="}

// compiler translates expressions over a row of hostd_rows. Fields are compared
// with values by SQLite's own functions; anything computed goes through Call,
// so that each function has one definition.
type compiler struct {
	args []any
	// slots gives a value that is used again the same variable, which keeps
	// their number within SQLite's limit.
	slots map[any]int
	// inline writes values as literals, for an index, which has no variables.
	inline bool
	// calls records that the SQL needs Call.
	calls bool
}

type blobKey string

// bind returns the SQL for a driver value.
func (c *compiler) bind(arg any) string {
	if arg == nil {
		return "NULL"
	}
	if c.inline {
		return literalSQL(arg)
	}
	key := arg
	if blob, ok := arg.([]byte); ok {
		key = blobKey(blob)
	}
	if c.slots[key] == 0 {
		if c.slots == nil {
			c.slots = map[any]int{}
		}
		c.args = append(c.args, arg)
		c.slots[key] = len(c.args)
	}
	return "?" + strconv.Itoa(c.slots[key])
}

func literalSQL(arg any) string {
	switch arg := arg.(type) {
	case int64:
		return strconv.FormatInt(arg, 10)
	case float64:
		// Read as the documents' numbers are: old versions round a bare literal differently.
		return "json_extract('" + float(arg).json() + "','$')"
	case string:
		if !strings.Contains(arg, "\x00") {
			return quote(arg, "'")
		}
		return fmt.Sprintf("CAST(x'%x' AS TEXT)", arg)
	}
	return fmt.Sprintf("x'%x'", arg)
}

func (c *compiler) call(op string, args ...string) string {
	c.calls = true
	return CallName + "('" + op + "'," + strings.Join(args, ",") + ")"
}

// condition gives 1, 0 or NULL for true, false and unknown.
func (c *compiler) condition(n *node) string {
	if sql, ok := c.native(n); ok {
		return sql
	}
	if n.op == opRef {
		return "CASE " + typeSQL(n.path) + " WHEN 'true' THEN 1 WHEN 'false' THEN 0 END"
	}
	return "CASE " + c.scalar(n) + " WHEN " + trueSQL + " THEN 1 WHEN " + falseSQL + " THEN 0 END"
}

// scalar gives n's value in the form of [value.scalar].
func (c *compiler) scalar(n *node) string {
	switch n.op {
	case opVal:
		return c.bind(n.val.scalar())
	case opKey:
		return c.call(callKey, "key")
	case opRef:
		return fmt.Sprintf("CASE %s WHEN 'true' THEN %s WHEN 'false' THEN %s WHEN 'array' THEN CAST(%[4]s AS BLOB) "+
			"WHEN 'object' THEN CAST(%[4]s AS BLOB) ELSE %[4]s END", typeSQL(n.path), trueSQL, falseSQL, valueSQL(n.path))
	case opCoalesce:
		return coalesceSQL(mapped(n.args, c.scalar))
	}
	if sql, ok := c.native(n); ok {
		return "CASE " + sql + " WHEN 1 THEN " + trueSQL + " WHEN 0 THEN " + falseSQL + " END"
	}
	return c.call(n.op, mapped(n.args, c.scalar)...)
}

// native translates the conditions that SQLite can decide by itself.
func (c *compiler) native(n *node) (string, bool) {
	switch n.op {
	case opAnd, opOr:
		return joinSQL(strings.ToUpper(n.op), mapped(n.args, c.condition)), true
	case opNot:
		return "(NOT " + c.condition(n.args[0]) + ")", true
	case opIsNull, opMissing, opAbsent:
		return c.nullTest(n.op, n.args[0]), true
	case opIn:
		return c.in(n), true
	}
	subject, op, v, ok := n.comparesWithValue()
	switch {
	case !ok:
		return "", false
	case v.absent():
		return "NULL", true
	case subject.op == opKey && v.kind == kindText:
		return "(key" + comparisonSQL[op] + c.bind(v.s) + ")", true
	case subject.op != opRef:
		return "", false
	}
	rank, test := rankSQL(subject.path, "NULL"), valueSQL(subject.path)+comparisonSQL[op]+c.bind(v.column())
	if op == opEq {
		return fmt.Sprintf("(%s AND %s=%d)", test, rank, v.kind), true
	}
	return fmt.Sprintf("CASE %s WHEN %d THEN %s END", rank, v.kind, test), true
}

// comparesWithValue takes apart a comparison of something with a constant,
// whichever side that is on.
func (n *node) comparesWithValue() (subject *node, op string, v value, ok bool) {
	switch swapped, isComparison := mirrored[n.op]; {
	case isComparison && n.args[1].op == opVal:
		return n.args[0], n.op, n.args[1].val, true
	case isComparison && n.args[0].op == opVal:
		return n.args[1], swapped, n.args[0].val, true
	}
	return nil, "", value{}, false
}

func (c *compiler) nullTest(op string, arg *node) string {
	switch {
	case arg.op != opRef && op == opMissing:
		return "0"
	case arg.op != opRef:
		return "(" + c.scalar(arg) + " IS NULL)"
	case op == opAbsent:
		return "(" + valueSQL(arg.path) + " IS NULL)"
	}
	// A null anywhere on the path makes the field null rather than missing.
	var nulls []string
	for i := range arg.path {
		nulls = append(nulls, "("+typeSQL(arg.path[:i+1])+" IS 'null')")
	}
	if op == opIsNull {
		return joinSQL("OR", nulls)
	}
	return "(" + typeSQL(arg.path) + " IS NULL AND NOT " + joinSQL("OR", nulls) + ")"
}

func (c *compiler) in(n *node) string {
	subject := n.args[0]
	var items []string
	for _, v := range n.list {
		if subject.op != opKey {
			items = append(items, c.bind(v.scalar()))
		} else if v.kind == kindText {
			items = append(items, c.bind(v.s))
		}
	}
	if n.listHasNull {
		items = append(items, "NULL")
	}
	if subject.op == opKey {
		return "(key IN (" + strings.Join(items, ",") + "))"
	}
	if len(items) == 0 {
		items = append(items, "x''") // equals no scalar; SQL's empty list would turn unknown into false
	}
	return "(" + c.scalar(subject) + " IN (" + strings.Join(items, ",") + "))"
}

// joinSQL nests long lists as a balanced tree, since SQLite limits an expression's depth.
func joinSQL(op string, terms []string) string {
	const width = 8
	for len(terms) > width {
		terms = mapped(slices.Collect(slices.Chunk(terms, width)), func(chunk []string) string { return joinSQL(op, chunk) })
	}
	return "(" + strings.Join(terms, " "+op+" ") + ")"
}
