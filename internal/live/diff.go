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

// diff lists the rows that left, then the others by their new place. A row that
// only shifts because others came or went is not listed.
func diff(before, after []*entry, compare func(a, b *entry) int) []Diff {
	// A gap is the stretch between two rows that are in both results unchanged.
	type place struct{ index, gap int }
	var gone, came []place
	for i, j, gap := 0, 0, 0; i < len(before) || j < len(after); {
		switch {
		case i < len(before) && j < len(after) && before[i] == after[j]:
			i, j, gap = i+1, j+1, gap+1
		case j == len(after) || i < len(before) && compare(before[i], after[j]) <= 0:
			gone = append(gone, place{i, gap})
			i++
		default:
			came = append(came, place{j, gap})
			j++
		}
	}
	was := make(map[string]place, len(gone))
	for _, p := range gone {
		was[before[p.index].Key] = p
	}
	var left, others []Diff
	lastStayed := -1
	for _, p := range came {
		d := Diff{Kind: Entered, Row: after[p.index].Row, From: -1, Index: p.index}
		if old, ok := was[d.Row.Key]; ok {
			delete(was, d.Row.Key)
			d.Kind, d.From = Moved, old.index
			if old.gap == p.gap && old.index > lastStayed {
				d.Kind, lastStayed = Changed, old.index
			}
		}
		others = append(others, d)
	}
	for _, p := range gone {
		if _, ok := was[before[p.index].Key]; ok {
			left = append(left, Diff{Kind: Left, Row: before[p.index].Row, From: p.index, Index: -1})
		}
	}
	return slices.Concat(left, others)
}
