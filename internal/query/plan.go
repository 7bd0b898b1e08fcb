package query

import (
	"fmt"
	"slices"
	"strings"
)

// The index is chosen here and not by SQLite, which without statistics prefers
// the key index, and cannot see that a rank and a value make one field.

// bounds is what the terms of a filter's top-level and say about one field.
// They only narrow the search: the whole filter is still tested on each row.
type bounds struct {
	equal        []value // one of these, all of one kind
	lower, upper *limit
}

type limit struct {
	op string // SQL
	v  value
}

func boundsOf(field Term, conditions []*node) bounds {
	var b bounds
	for _, n := range conditions {
		subject, op, v, isComparison := n.comparesWithValue()
		switch {
		case isComparison && field.sorts(subject) && !v.absent():
			switch op {
			case opEq:
				b.equal = []value{v}
			case opGt, opGte:
				b.lower = &limit{comparisonSQL[op], v}
			default:
				b.upper = &limit{comparisonSQL[op], v}
			}
		case field.sorts(n):
			b.equal = []value{boolean(true)}
		case len(n.args) == 0 || !field.sorts(n.args[0]):
		case n.op == opNot:
			b.equal = []value{boolean(false)}
		case n.op == opAbsent, n.op == opIsNull, n.op == opMissing:
			b.equal = []value{null}
		case n.op == opIn && b.equal == nil && len(n.list) > 0 && n.list[0].kind == n.list[len(n.list)-1].kind:
			b.equal = n.list
		case n.op == opLike && n.args[1].val.kind == kindText:
			prefix := n.args[1].val.s
			if i := strings.IndexAny(prefix, "%_"); i >= 0 {
				prefix = prefix[:i]
			}
			if prefix != "" {
				b.lower, b.upper = &limit{">=", text(prefix)}, &limit{"<", text(prefix + "\xff")}
			}
		}
	}
	return b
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

// choose returns the best plan, or nil if the key index is as good as any.
func choose(collection string, where Expr, order Order, indexes []Index) *plan {
	conditions := where.root.flatten(opAnd)
	if len(indexes) == 0 || slices.ContainsFunc(conditions, namesKeys) {
		return nil
	}
	var best *plan
	for i := range indexes {
		if !implies(conditions, indexes[i].Where) {
			continue
		}
		for _, b := range indexes[i].btrees(collection) {
			if p := newPlan(b, conditions, order); p.score > 0 && (best == nil || p.score > best.score) {
				best = p
			}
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
			if found.lower != nil || found.upper != nil {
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
func (b bounds) seekSQL(c *compiler, field Term) []string {
	columns := c.columns(Order{field})
	rank, val := columns[0].sql, columns[1].sql
	terms := []string{fmt.Sprintf("%s=%d", rank, field.rank(b.sample()))}
	if len(b.equal) == 1 {
		return append(terms, val+" IS "+c.bind(b.equal[0].column()))
	}
	if b.equal != nil {
		items := mapped(b.equal, func(v value) string { return c.bind(v.column()) })
		return append(terms, val+" IN ("+strings.Join(items, ",")+")")
	}
	for _, l := range []*limit{b.lower, b.upper} {
		if l != nil {
			terms = append(terms, val+l.op+c.bind(l.v.column()))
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
