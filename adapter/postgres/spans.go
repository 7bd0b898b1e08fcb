package postgres

import (
	"cmp"
	"math"
	"slices"
	"strconv"
)

// span is a range of numbers. Here numbers may compare as float64, and on the
// server they are exact, so there a number stands for the span of all that may round to it.
type span struct{ low, high float64 }

// spanAround returns false for what is no number, or is one near the end of float64.
func spanAround(text string) (span, bool) {
	number, err := strconv.ParseFloat(text, 64)
	edge := func(towards float64) float64 { return math.Nextafter(math.Nextafter(number, towards), towards) }
	return span{edge(math.Inf(-1)), edge(math.Inf(1))}, err == nil && math.Abs(number) <= 1e300
}

// joined returns sorted spans as fewer, with no gap of up to width left between them.
func joined(spans []span, width float64) (fewer []span) {
	for _, s := range spans {
		if last := len(fewer) - 1; last >= 0 && s.low-fewer[last].high <= width {
			fewer[last].high = max(fewer[last].high, s.high)
		} else {
			fewer = append(fewer, s)
		}
	}
	return fewer
}

// mostSeeks bounds the ranges that the server has to plan for one list of numbers.
const mostSeeks = 256

// seeks covers sorted spans with at most mostSeeks, by closing the smallest gaps.
func seeks(spans []span) []span {
	if len(spans) <= mostSeeks {
		return spans
	}
	var gaps []float64
	for i := range spans[1:] {
		gaps = append(gaps, spans[i+1].low-spans[i].high)
	}
	slices.Sort(gaps)
	return joined(spans, gaps[len(spans)-mostSeeks-1])
}

func formatNumber(number float64) string { return strconv.FormatFloat(number, 'g', -1, 64) }

func (n *narrowing) number(number float64) string { return n.bind(formatNumber(number), "jsonb") }

// within is the condition that a field is in one of spans. It says so twice: with
// a binary search that reads the field once, which turns most rows away, and then
// with ranges, which an index can serve.
func (n *narrowing) within(field string, spans []span) string {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.low, b.low) })
	if spans = joined(spans, 0); len(spans) == 1 {
		return n.ranges(field, spans)
	}
	var edges []string
	for _, s := range spans {
		edges = append(edges, formatNumber(s.low), formatNumber(s.high))
	}
	return "(width_bucket(" + field + ", " + n.bind(edges, "jsonb[]") + ") % 2 = 1 and " + n.ranges(field, seeks(spans)) + ")"
}

// ranges nests sorted spans as a tree, so that a row is compared with few of them.
func (n *narrowing) ranges(field string, spans []span) string {
	const branches = 4
	upTo := field + " <= " + n.number(spans[len(spans)-1].high)
	if len(spans) == 1 {
		return "(" + upTo + " and " + field + " >= " + n.number(spans[0].low) + ")"
	}
	var parts []string
	for branch := range slices.Chunk(spans, (len(spans)+branches-1)/branches) {
		parts = append(parts, n.ranges(field, branch))
	}
	// IS TRUE hides a branch's bound from the index, which would read all below it.
	return "((" + upTo + ") IS TRUE and " + anyOf(parts...) + ")"
}
