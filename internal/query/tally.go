package query

import (
	"maps"
	"slices"
	"strings"
)

// Tally is the groups of the rows that it has been given. It is not safe for concurrent use.
type Tally struct {
	grouping *Grouping
	groups   map[string]*group
	// shares has what each row has added. It is nil if rows are never taken out.
	shares map[string]share
	// changed has the keys of the groups that have, if shares is not nil.
	changed map[string]struct{}
}

type group struct {
	key    string
	by     []value
	rows   int64
	totals []total
}

type share struct {
	groups []*group
	// values are the arguments of the aggregates that have one.
	values []value
}

// NewTally returns one with no rows. Only a live one can have a row put again, or
// removed, and its memory grows with their number.
func NewTally(g *Grouping, live bool) *Tally {
	t := &Tally{grouping: g, groups: map[string]*group{}}
	if live {
		t.shares, t.changed = map[string]share{}, map[string]struct{}{}
	}
	if len(g.by) == 0 {
		t.group(nil) // which is there with no rows too
	}
	return t
}

func (t *Tally) group(by []value) *group {
	key := "[" + strings.Join(mapped(by, value.document), ",") + "]"
	g := t.groups[key]
	if g == nil {
		g = &group{key: key, by: slices.Clone(by), totals: mapped(t.grouping.aggregates, func(o output) total { return newTotal(o, t.shares != nil) })}
		t.groups[key] = g
	}
	return g
}

// Has reports whether a live tally counts a row.
func (t *Tally) Has(key string) bool {
	_, has := t.shares[key]
	return has
}

// Put counts a row that matches the filter.
func (t *Tally) Put(key string, doc []byte) {
	t.Remove(key)
	row := NewRow(key, doc)
	by, listed, list := make([]value, len(t.grouping.by)), -1, []value{null}
	for i, o := range t.grouping.by {
		if o.Expr.root.lists() {
			listed, list = i, row.values(o.Expr.root)
		} else {
			by[i] = o.Expr.root.eval(row)
		}
	}
	var s share
	for _, o := range t.grouping.aggregates {
		if !o.Expr.IsZero() {
			s.values = append(s.values, o.Expr.root.eval(row))
		}
	}
	for _, v := range list {
		if listed >= 0 {
			by[listed] = v
		}
		s.groups = append(s.groups, t.group(by))
	}
	if t.count(s, 1); t.shares != nil {
		t.shares[strings.Clone(key)] = s
	}
}

// Remove takes a row out, if it is counted.
func (t *Tally) Remove(key string) {
	if s, has := t.shares[key]; has {
		delete(t.shares, key)
		t.count(s, -1)
	}
}

// Clear takes all rows out.
func (t *Tally) Clear() {
	for key := range t.shares {
		t.Remove(key)
	}
}

// count adds a share, or with a sign of -1 takes it out.
func (t *Tally) count(s share, sign int64) {
	for _, g := range s.groups {
		values := s.values
		for i, o := range t.grouping.aggregates {
			v := boolean(true) // what count() counts
			if !o.Expr.IsZero() {
				v, values = values[0], values[1:]
			}
			if !v.absent() {
				g.totals[i].add(v, sign)
			}
		}
		if g.rows += sign; g.rows == 0 && len(g.by) > 0 {
			delete(t.groups, g.key)
		}
		if t.changed != nil {
			t.changed[g.key] = struct{}{}
		}
	}
}

// Changed returns the keys of the groups that may have since the last call.
func (t *Tally) Changed() []string {
	keys := slices.Sorted(maps.Keys(t.changed))
	t.changed = map[string]struct{}{}
	return keys
}

// Document returns a group's, or nil if there is no such group.
func (t *Tally) Document(key string) []byte {
	g := t.groups[key]
	if g == nil {
		return nil
	}
	values := slices.Concat(g.by, mapped(g.totals, total.result))
	fields := make([]string, len(values))
	for i, o := range slices.Concat(t.grouping.by, t.grouping.aggregates) {
		fields[i] = quoteJSON(o.Name) + ":" + values[i].document()
	}
	return []byte("{" + strings.Join(fields, ",") + "}")
}

// Each visits the groups in the order of a valid q, within its cursor, offset and limit.
func (t *Tally) Each(q Query, visit func(key string, doc []byte) bool) {
	type placed struct {
		doc []byte
		Position
	}
	after, _ := q.OrderBy.ParseCursor(q.After) // it is not used if there is none
	var all []placed
	for key := range t.groups {
		doc := t.Document(key)
		if p := q.OrderBy.Position(key, doc); q.After == "" || q.OrderBy.Compare(p, after) > 0 {
			all = append(all, placed{doc, p})
		}
	}
	slices.SortFunc(all, func(a, b placed) int { return q.OrderBy.Compare(a.Position, b.Position) })
	if reach := q.reach(); 0 <= reach && reach < int64(len(all)) {
		all = all[:reach]
	}
	for i := q.Offset; i < len(all) && visit(all[i].key, all[i].doc); {
		i++
	}
}
