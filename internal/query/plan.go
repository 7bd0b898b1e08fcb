package query

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// The index is chosen here and not by SQLite, which without statistics prefers
// the key index, and cannot see that a rank and a value make one field.

// bounds is what the terms of a filter's top-level and say about one field.
// They narrow the search: a row within them may yet fail the filter.
type bounds struct {
	equal []value // one of these, all of one kind
	// exact, unless nil, is the term that says just what equal does.
	exact        *node
	lower, upper *limit
}

type limit struct {
	op string // SQL
	v  value
	// exact, unless nil, is the term that says just that.
	exact *node
}

func prefixBounds(prefix string) bounds {
	return bounds{lower: &limit{op: ">=", v: text(prefix)}, upper: &limit{op: "<", v: text(prefix + "\xff")}}
}

func (b bounds) narrows() bool { return b.equal != nil || b.lower != nil || b.upper != nil }

func boundsOf(field Term, conditions []*node) (b bounds) {
	for _, n := range conditions {
		switch more := boundsFrom(field.Expr.root, n); {
		case more.equal == nil:
			b.lower, b.upper = cmp.Or(more.lower, b.lower), cmp.Or(more.upper, b.upper)
		case b.equal == nil || len(more.equal) == 1:
			b.equal, b.exact = more.equal, more.exact
		}
	}
	return b
}

// boundsFrom gives those of one term.
func boundsFrom(field, n *node) bounds {
	if field.lists() {
		return listBounds(field, n)
	}
	if subject, lower, upper := n.textRange(); subject != nil && field.equals(subject) {
		return bounds{lower: lower, upper: upper}
	}
	subject, op, v, isComparison := n.comparesWithValue()
	switch {
	case isComparison && field.equals(subject) && !v.absent():
		switch op {
		case opEq:
			return bounds{equal: []value{v}, exact: n}
		case opGt, opGte:
			return bounds{lower: &limit{comparisonSQL[op], v, n}}
		}
		return bounds{upper: &limit{comparisonSQL[op], v, n}}
	case field.equals(n):
		return bounds{equal: []value{boolean(true)}, exact: n}
	case len(n.args) == 0 || !field.equals(n.args[0]):
	case n.op == opNot:
		return bounds{equal: []value{boolean(false)}, exact: n}
	case n.op == opAbsent:
		return bounds{equal: []value{null}, exact: n}
	case n.op == opIsNull, n.op == opMissing:
		return bounds{equal: []value{null}}
	case n.op == opIn && len(n.list) > 0 && n.list[0].kind == n.list[len(n.list)-1].kind:
		return bounds{equal: n.list, exact: n}
	case n.op == opLike && n.args[1].val.kind == kindText:
		if prefix := newPattern(mapped(n.args[1:], func(arg *node) value { return arg.val })).prefix(); prefix != "" {
			return prefixBounds(prefix)
		}
	}
	return bounds{}
}

func listBounds(field, n *node) bounds {
	switch {
	case field.op == opEach && n.op == opMember && field.args[0].equals(n.args[1]) && !n.args[0].val.absent():
		return bounds{equal: []value{n.args[0].val}, exact: n}
	case field.op == opWords && n.op == opMatches && field.args[0].equals(n.args[0]) && n.args[1].val.kind == kindText:
		return wordBounds(n.args[1].val)
	}
	return bounds{}
}

// decides reports whether a term is true for every row within b.
func (b bounds) decides(n *node) bool {
	if b.equal != nil {
		return b.exact == n
	}
	return slices.ContainsFunc([]*limit{b.lower, b.upper}, func(l *limit) bool { return l != nil && l.exact == n && l.v.kind == b.sample().kind })
}

// plan is a way to find a query's rows through one btree.
type plan struct {
	btree
	bounds []bounds // of the first fields; only the last can be a range
	// pinned counts the first fields that the filter fixes to a single value.
	pinned int
	// order is the query's order without the pinned fields.
	order Order
	// sorted counts the first terms of order that the btree delivers in order.
	sorted int
	score  int
}

// branch is a way to find the rows for which all of some terms are true.
type branch struct {
	conditions []*node
	// plan is the zero value if the key index is as good as any.
	plan
}

// choose returns the best way through one of the b-trees.
func choose(btrees []btree, conditions []*node, order Order) branch {
	best := branch{conditions: conditions}
	if slices.ContainsFunc(conditions, namesKeys) {
		best.score = math.MaxInt
		return best
	}
	for _, b := range btrees {
		if !implies(conditions, b.index.Where) {
			continue
		}
		if p := newPlan(b, conditions, order); p.score > best.score {
			best.plan = *p
		}
	}
	return best
}

// chooseBranches returns one branch, or one for each side of an or if every side then has a better plan.
func chooseBranches(btrees []btree, where Expr, order Order) []branch {
	// Each side repeats the rest of the filter.
	const maxSides, maxTried = 100, 8
	conditions := where.root.flatten(opAnd)
	best := []branch{choose(btrees, conditions, order)}
	worst := func(branches []branch) int {
		return slices.MinFunc(branches, func(a, b branch) int { return cmp.Compare(a.score, b.score) }).score
	}
	for i, tried := 0, 0; i < len(conditions) && tried < maxTried && len(btrees) > 0; i++ {
		sides := conditions[i].flatten(opOr)
		if len(sides) == 1 || len(sides) > maxSides || len(sides)*(where.root.size-conditions[i].size) > maxTerms {
			continue
		}
		tried++
		branches := mapped(sides, func(side *node) branch {
			return choose(btrees, slices.Concat(conditions[:i], conditions[i+1:], side.flatten(opAnd)), order)
		})
		if worst(branches) > worst(best) {
			best = branches
		}
	}
	return best
}

func namesKeys(n *node) bool {
	subject, op, _, ok := n.comparesWithValue()
	return ok && op == opEq && subject.op == opKey || n.op == opIn && n.args[0].op == opKey
}

func implies(conditions []*node, where Expr) bool {
	if where.IsZero() {
		return true
	}
	have := mapped(conditions, (*node).canonical)
	return !slices.ContainsFunc(where.root.flatten(opAnd), func(n *node) bool { return !slices.Contains(have, n.canonical()) })
}

func newPlan(b btree, conditions []*node, order Order) *plan {
	// An equality usually leaves fewer rows than a range and an order together.
	const (
		perEquality = 100
		forOrder    = 40
		forRange    = 30
		forPartial  = 20
	)
	p := &plan{btree: b}
	for i, field := range b.fields {
		found := boundsOf(field, conditions)
		if found.equal == nil {
			if found.narrows() {
				p.bounds = append(p.bounds, found)
				p.score += forRange
			}
			break
		}
		p.bounds = append(p.bounds, found)
		p.score += perEquality
		if len(found.equal) == 1 && p.pinned == i {
			p.pinned++
		}
	}
	p.order = slices.DeleteFunc(slices.Clone(order), p.pins)
	free := b.fields[p.pinned:]
	for p.sorted < min(len(free), len(p.order)) {
		want, have := p.order[p.sorted], free[p.sorted]
		if !have.sorts(want.Expr.root) || want.rank(null) != have.rank(null) && !p.bounded(p.sorted) {
			break
		}
		if want.Descending != have.Descending {
			if p.sorted == 0 {
				p.score += forOrder / 2 // SQLite scans backwards and sorts the ties
			}
			break
		}
		p.sorted++
	}
	if p.sorted > 0 {
		p.score += forOrder + p.sorted
	}
	if b.keyed != nil && b.keyed.lists() && p.bounds == nil {
		return p // a row with no values has no entry
	}
	if !b.index.Where.IsZero() {
		p.score += forPartial
	}
	if p.score > 0 && p.sorted == len(free) && p.sorted == len(p.order) {
		p.score++ // ties come out by key as well
	}
	return p
}

func (p *plan) pins(t Term) bool {
	return slices.ContainsFunc(p.fields[:p.pinned], func(f Term) bool { return f.sorts(t.Expr.root) })
}

// bounded reports whether the filter fixes the rank of the i-th field that is not pinned.
func (p *plan) bounded(i int) bool { return p.pinned+i < len(p.bounds) }

// seekSQL spells b on a btree's columns for field: first the rank, then the value.
func (b bounds) seekSQL(s *search, field Term) []string {
	rank, val := s.termColumns(field)
	terms := []string{fmt.Sprintf("%s=%d", rank, field.rank(b.sample()))}
	if len(b.equal) == 1 {
		return append(terms, val+" IS "+s.bindColumn(field, b.equal[0]))
	}
	if b.equal != nil {
		items := mapped(b.equal, func(v value) string { return s.bindColumn(field, v) })
		return append(terms, val+" IN ("+strings.Join(items, ",")+")")
	}
	for _, l := range []*limit{b.lower, b.upper} {
		if l != nil {
			terms = append(terms, val+l.op+s.bindColumn(field, l.v))
		}
	}
	return terms
}

// sample returns a value of the only kind that can lie within b.
func (b bounds) sample() value {
	switch {
	case b.equal != nil:
		return b.equal[0]
	case b.lower != nil:
		return b.lower.v
	}
	return b.upper.v
}
