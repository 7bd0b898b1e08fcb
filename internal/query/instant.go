package query

import (
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// instantLayout spells times so that their order is that of their text.
const instantLayout = "2006-01-02T15:04:05.000000000Z"

var instantOfText = dated(func(t time.Time) value {
	if t.Year() < 0 || t.Year() > 9999 {
		return null
	}
	return text(t.Format(instantLayout))
})

// instant spells a time, or each in an array, in one way whatever its zone. One without a zone is in UTC.
func instant(v value) value {
	one := func(v value) value {
		spelled := instantOfText.apply([]value{v})
		if spelled.absent() && v.kind == kindText { // as SQLite writes times
			spelled = instantOfText.apply([]value{text(v.s + "Z")})
		}
		return spelled
	}
	if v.kind != kindArray {
		return one(v)
	}
	return value{kind: kindArray, s: "[" + strings.Join(mapped(mapped(v.elements(), one), value.json), ",") + "]"}
}

// isTime reports whether a bound value is a time, or a list of nothing else.
func isTime(arg any) bool {
	switch arg := arg.(type) {
	case time.Time, []time.Time:
		return true
	case *time.Time:
		return arg != nil
	case []any:
		return len(arg) > 0 && !slices.ContainsFunc(arg, func(item any) bool { return !isTime(item) })
	}
	return false
}

// newComparison compares instants if a side is a bound time, or a call of instant.
func newComparison(op string, left, right *node) (n *node, err error) {
	written, err := assemble(op, left, right)
	bound := (left.isTime || right.isTime) && left.op != opKey && right.op != opKey // a key may only start with a time
	if err != nil || !bound && left.op != opInstant && right.op != opInstant {
		return written, err
	}
	sides := []*node{left, right}
	for i, side := range sides {
		if side.op == opVal {
			sides[i] = newVal(jsontext.Value(instant(side.val).json()))
		} else if side.op != opInstant {
			if sides[i], err = assemble(opInstant, side); err != nil {
				return nil, err
			}
		}
	}
	if n, err = assemble(op, sides...); err == nil && bound {
		n.asText = written
	}
	return n, err
}

// textRange returns limits for the text of a time that n compares as an instant, and
// that time's expression. Either limit may be nil. They let an index on the text narrow the search.
func (n *node) textRange() (subject *node, lower, upper *limit) {
	subject, op, first, ok := n.comparesWithValue()
	last := first
	if n.op == opIn && len(n.list) > 0 {
		subject, op, first, last, ok = n.args[0], opEq, n.list[0], n.list[len(n.list)-1], true
	}
	if !ok || subject.op != opInstant {
		return nil, nil, nil
	}
	const farthestZone = 26 * time.Hour
	day := func(v value, shift time.Duration, op, suffix string) *limit {
		t, err := time.Parse(instantLayout, v.s)
		if t = t.Add(shift); err != nil || t.Year() < 0 || t.Year() > 9999 {
			return nil
		}
		return &limit{op: op, v: text(t.Format(time.DateOnly) + suffix)}
	}
	if op != opLt && op != opLte {
		lower = day(first, -farthestZone, ">=", "")
	}
	if op != opGt && op != opGte {
		upper = day(last, farthestZone, "<", "\xff")
	}
	return subject.args[0], lower, upper
}
