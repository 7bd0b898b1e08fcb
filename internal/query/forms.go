package query

import (
	"maps"
	"slices"
)

// newForms names each operator that the first release lacks, or takes with fewer arguments.
var newForms = map[string]string{
	opMember: "membership", opMatches: "matches", opInstant: "instant", opCollate: "collate", opLike: "escape", opIlike: "escape",
}

// AllForms lists what [Forms] can give.
func AllForms() []string { return slices.Compact(slices.Sorted(maps.Values(newForms))) }

// Forms names what a filter and an order use that the first release cannot read.
func Forms(where Expr, order Order) (forms []string) {
	note := func(n *node) {
		if form := newForms[n.op]; form != "" && (form != "escape" || len(n.args) == 3) && !slices.Contains(forms, form) {
			forms = append(forms, form)
		}
	}
	where.root.walk(note)
	for _, t := range order {
		t.Expr.root.walk(note)
	}
	return forms
}

// ForSource returns a query for at least the rows that q needs, in the language of the first
// release, which every source understands. A bound time is passed on as its text.
func ForSource(q Query) Query {
	if q.Grouping != nil {
		q = Query{Where: q.Where}
	}
	if len(Forms(q.Where, q.OrderBy)) == 0 {
		return q
	}
	terms := mapped(q.Where.root.flatten(opAnd), (*node).timesAsText)
	known := slices.DeleteFunc(slices.Clone(terms), func(n *node) bool { return len(Forms(Expr{n}, nil)) > 0 })
	if q.Where = conjunction(known); len(known) < len(terms) || len(Forms(Expr{}, q.OrderBy)) > 0 {
		return Query{Where: q.Where}
	}
	return q
}

func (n *node) timesAsText() *node {
	if n.asText != nil {
		n = n.asText
	}
	copied := *n
	copied.args = mapped(n.args, (*node).timesAsText)
	return &copied
}

// conjunction joins terms that were in one filter, and so are within the limits.
func conjunction(terms []*node) Expr {
	switch len(terms) {
	case 0:
		return Expr{}
	case 1:
		return Expr{terms[0]}
	}
	n := &node{op: opAnd, args: terms, size: 1}
	for _, term := range terms {
		n.depth, n.size = max(n.depth, term.depth+1), n.size+term.size
	}
	return Expr{n}
}

// Misquoted lists the names in double quotes that stand where text would: their writer may have meant that.
func Misquoted(where Expr) (names []string) {
	where.root.walk(func(n *node) {
		_, compares := mirrored[n.op]
		if !compares && !slices.Contains([]string{opLike, opIlike, opMatches, opMember}, n.op) {
			return
		}
		for i, side := range n.args[:2] {
			if side.quoted && n.args[1-i].op != opVal {
				names = append(names, side.path[0])
			}
		}
	})
	return names
}

// HasField reports whether a document has a top-level field.
func HasField(doc []byte, name string) bool { return lookup(doc, []string{name}).kind != kindMissing }
