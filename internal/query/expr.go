package query

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Limits of one expression.
const (
	maxDepth     = 64
	maxTerms     = 10_000 // fields, values and operators; each value may be an SQL variable
	maxArgs      = 100    // of concat and coalesce
	maxSteps     = 256    // of a path: a document is no deeper
	maxPathBytes = 4096
	maxPositions = 5 // array positions in a path: each doubles its SQL
)

var (
	errTooDeep  = fmt.Errorf("a filter may nest at most %d levels", maxDepth)
	errTooLarge = fmt.Errorf("a filter may hold at most %d fields, values and operators", maxTerms)
)

// Expr is an immutable expression over a row. The zero Expr is the absence of
// a filter, and matches every row.
type Expr struct{ root *node }

// node is a field (opRef), a constant (opVal) or an operator with arguments.
// Only the constructors below make nodes, so every tree is valid.
type node struct {
	op      string
	args    []*node
	path    []string       // opRef
	spelled string         // opRef: path, as one text
	raw     jsontext.Value // opVal, compact
	val     value          // opVal
	list    []value        // opIn: args[1] in order, without repeats and nulls
	// listHasNull turns the "no" of opIn into "unknown".
	listHasNull bool
	depth, size int
	// isTime marks an opVal that was bound as a time.Time, or a list of them.
	isTime bool
	// asText is a comparison with such a value as it was written: of text, not of instants.
	asText *node
	// quoted marks an opRef that is one name in double quotes.
	quoted bool
}

// The operators that more than one file must name. The rest are in functions.
const (
	opRef      = "ref"
	opVal      = "val"
	opKey      = "key"
	opAnd      = "and"
	opOr       = "or"
	opNot      = "not"
	opIn       = "in"
	opEq       = "eq"
	opGt       = "gt"
	opGte      = "gte"
	opLt       = "lt"
	opLte      = "lte"
	opLike     = "like"
	opConcat   = "concat"
	opCoalesce = "coalesce"
	opIsNull   = "isNull"
	opMissing  = "isUndefined"
	opAbsent   = "isNullOrUndefined"
	opIlike    = "ilike"
	opMatches  = "matches"
	opInstant  = "instant"
	opEach     = "each"
	opWords    = "words"

	// These two are not written by their names: one is in with an array that is no constant.
	opMember  = "#in"
	opCollate = "#collate"
)

// mirrored maps each comparison to the one that means the same with its sides swapped.
var mirrored = map[string]string{opEq: opEq, opGt: opLt, opGte: opLte, opLt: opGt, opLte: opGte}

func newRef(path []string) (*node, error) {
	if len(path) == 0 || len(path) > maxSteps {
		return nil, fmt.Errorf("a field's path needs 1 to %d names", maxSteps)
	}
	positions, bytes := 0, 0
	for _, step := range path {
		bytes += len(step)
		if _, ok := arrayPosition(step); ok {
			positions++
		}
	}
	if positions > maxPositions {
		return nil, fmt.Errorf("a field's path may hold at most %d array positions", maxPositions)
	}
	if bytes > maxPathBytes {
		return nil, fmt.Errorf("a field's path may hold at most %d bytes", maxPathBytes)
	}
	return &node{op: opRef, path: path, spelled: fmt.Sprintf("%q", path), size: len(path) << positions}, nil
}

// newVal makes a constant from valid JSON.
func newVal(raw jsontext.Value) *node {
	n := &node{op: opVal, raw: raw.Clone(), size: 1}
	_ = n.raw.Compact() // raw is valid
	n.val = decodeValue(n.raw)
	return n
}

func newOp(op string, args ...*node) (*node, error) {
	if op == "neq" {
		eq, err := newOp(opEq, args...)
		if err != nil {
			return nil, err
		}
		return newOp(opNot, eq)
	}
	fn, ok := functions[op]
	if !ok || op[0] == '#' {
		known := slices.DeleteFunc(slices.Sorted(maps.Keys(functions)), func(name string) bool { return name[0] == '#' })
		return nil, fmt.Errorf("there is no operator %q; there are %s", op, strings.Join(known, ", "))
	}
	if len(args) < fn.min || len(args) > fn.max {
		want := fmt.Sprintf("%d to %d arguments", fn.min, fn.max)
		if fn.min == fn.max {
			want = []string{"no arguments", "1 argument", "2 arguments"}[fn.min]
		}
		return nil, fmt.Errorf("%s takes %s, not %d", op, want, len(args))
	}
	if op == opIn && args[1].op != opVal {
		op = opMember
	}
	if _, compares := mirrored[op]; compares || op == opIn || op == opMember {
		return newComparison(op, args[0], args[1])
	}
	return assemble(op, args...)
}

// assemble makes the node of an operator that has the right number of arguments.
func assemble(op string, args ...*node) (*node, error) {
	n := &node{op: op, args: args, size: 1}
	for _, arg := range args {
		if err := arg.checkSingle(); err != nil {
			return nil, err
		}
		n.depth = max(n.depth, arg.depth+1)
		n.size += arg.size
	}
	var err error
	switch {
	case op == opIn:
		err = n.readList()
	case (op == opLike || op == opIlike) && len(args) == 3:
		err = checkEscape(args[1], args[2])
	case op == opMatches && len(args[1].val.s) > maxSearch:
		err = fmt.Errorf("a search may have at most %d bytes", maxSearch)
	}
	switch {
	case err != nil:
		return nil, err
	case n.depth > maxDepth:
		return nil, errTooDeep
	case n.size > maxTerms:
		return nil, errTooLarge
	}
	return n, nil
}

// lists reports whether n stands for any number of values.
func (n *node) lists() bool { return n.op == opEach || n.op == opWords }

func (n *node) checkSingle() error {
	if n != nil && n.lists() {
		return fmt.Errorf("%s(…) can only be a whole index or something to group by; in a filter, write 'x' in field or matches(field, 'x')", n.op)
	}
	return nil
}

// equals reports whether two expressions are written alike.
func (n *node) equals(other *node) bool {
	return n.op == other.op && n.spelled == other.spelled && compare(n.val, other.val) == 0 && slices.EqualFunc(n.args, other.args, (*node).equals)
}

// walk visits n and all that is in it. n may be nil.
func (n *node) walk(visit func(*node)) {
	if n != nil {
		visit(n)
		for _, arg := range n.args {
			arg.walk(visit)
		}
	}
}

// name is the operator's in the JSON form.
func (n *node) name() string { return strings.TrimPrefix(n.op, "#") }

func (n *node) readList() error {
	if n.args[1].val.kind != kindArray {
		return errors.New("in needs a list of values, or a field with an array")
	}
	items, err := elements(n.args[1].raw)
	if err != nil {
		return err
	}
	n.size += len(items)
	for _, item := range items {
		if v := decodeValue(item); v.absent() {
			n.listHasNull = true
		} else {
			n.list = append(n.list, v)
		}
	}
	slices.SortFunc(n.list, compare)
	n.list = slices.CompactFunc(n.list, func(a, b value) bool { return compare(a, b) == 0 })
	return nil
}

// IsZero reports whether e is the absence of a filter.
func (e Expr) IsZero() bool { return e.root == nil }

// Canonical returns a text that is the same for filters that differ only in
// form: text or JSON, white space, the spelling of numbers and text, the order,
// nesting and repetition of the terms of and, or and in, and which side of a
// comparison stands first. Filters with the same text match the same rows.
func (e Expr) Canonical() string {
	if e.root == nil {
		return ""
	}
	return e.root.canonical()
}

func (n *node) canonical() string {
	op, args := n.op, n.args
	var parts []string
	switch op {
	case opVal:
		return n.val.json()
	case opRef:
		for _, step := range n.path {
			parts = append(parts, quoteJSON(step))
		}
	case opIn:
		parts = append(parts, args[0].canonical())
		for _, v := range n.list {
			parts = append(parts, v.json())
		}
		if n.listHasNull {
			parts = append(parts, "null")
		}
		args = nil
	case opAnd, opOr:
		args = n.flatten(op)
	}
	for _, arg := range args {
		parts = append(parts, arg.canonical())
	}
	if op == opAnd || op == opOr {
		slices.Sort(parts)
		parts = slices.Compact(parts)
	} else if other, ok := mirrored[op]; ok && (parts[0] < parts[1] || parts[0] == parts[1] && other < op) {
		op = other
		slices.Reverse(parts)
	}
	return op + "(" + strings.Join(parts, ",") + ")"
}

// flatten lists the terms that n joins with op, however they are nested.
func (n *node) flatten(op string) []*node {
	if n == nil {
		return nil
	}
	if n.op != op {
		return []*node{n}
	}
	var terms []*node
	for _, arg := range n.args {
		terms = append(terms, arg.flatten(op)...)
	}
	return terms
}
