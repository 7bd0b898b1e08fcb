package live

import (
	"slices"

	"github.com/hostd/hostd/internal/protocol"
)

// Kind says what happened to a row of a result.
type Kind string

// The kinds of [Diff].
const (
	Entered Kind = "entered"
	Changed Kind = "changed"
	Moved   Kind = "moved"
	Left    Kind = "left"
)

// Diff is what happened to one row. From is its place in the old result and
// Index its place in the new one; either is -1 where it has none.
type Diff struct {
	Kind        Kind
	Row         protocol.Row
	From, Index int
}

// place is an entry, and its index in a result.
type place struct {
	*entry
	index int
}

// mismatches returns the entries that only the first of two results has, and those that only the second has.
func mismatches(before, after []*entry, compare func(a, b *entry) int) (gone, came []place) {
	for i, j := 0, 0; i < len(before) || j < len(after); {
		switch {
		case i < len(before) && j < len(after) && before[i] == after[j]:
			i, j = i+1, j+1
		case j == len(after) || i < len(before) && compare(before[i], after[j]) <= 0:
			gone = append(gone, place{before[i], i})
			i++
		default:
			came = append(came, place{after[j], j})
			j++
		}
	}
	return gone, came
}

// diff takes such lists, in order. It gives the rows that left, then the others by
// their new place. A row that only shifts because others came or went is not listed.
func diff(gone, came []place) []Diff {
	was := make(map[string]int, len(gone)) // into gone
	for i, p := range gone {
		was[p.Key] = i
	}
	var left, others []Diff
	lastStayed := -1
	for j, p := range came {
		d := Diff{Kind: Entered, Row: p.Row, From: -1, Index: p.index}
		if i, ok := was[p.Key]; ok {
			delete(was, p.Key)
			d.Kind, d.From = Moved, gone[i].index
			if behindTheSameRows := d.From-i == d.Index-j; behindTheSameRows && d.From > lastStayed {
				d.Kind, lastStayed = Changed, d.From
			}
		}
		others = append(others, d)
	}
	for _, p := range gone {
		if _, ok := was[p.Key]; ok {
			left = append(left, Diff{Kind: Left, Row: p.Row, From: p.index, Index: -1})
		}
	}
	return slices.Concat(left, others)
}
