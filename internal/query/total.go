package query

import (
	"container/heap"
	"math"
	"math/big"
)

// total is the state of one aggregate in one group. Its result depends only on
// the values that it holds, and not on the order in which they came and went.
type total interface {
	// add takes a value that is not null: in with a sign of 1, and out with -1.
	add(v value, sign int64)
	result() value
}

func newTotal(o output, live bool) total {
	sign := map[string]int{aggMin: 1, aggMax: -1}[o.Aggregate]
	switch {
	case o.Aggregate == aggCount:
		return new(counter)
	case sign == 0:
		return &sum{average: o.Aggregate == aggAvg}
	case live:
		return &extremes{sign: sign, byText: map[string]*counted{}}
	}
	return &extreme{sign: sign}
}

type counter int64

func (c *counter) add(_ value, sign int64) { *c += counter(sign) }
func (c *counter) result() value           { return integer(int64(*c)) }

// sum adds numbers exactly, as the decimals that they are written as, so that 0.1 + 0.2 is 0.3.
type sum struct {
	average           bool
	numbers, infinite int64
	whole             big.Int
	fractions         big.Rat
}

func (s *sum) add(v value, sign int64) {
	if v.kind != kindNumber {
		return
	}
	s.numbers += sign
	if whole := v.whole(); whole != nil {
		s.whole.Add(&s.whole, whole.Mul(whole, big.NewInt(sign)))
	} else if math.IsInf(v.f, 0) {
		s.infinite += sign
	} else {
		decimal, _ := new(big.Rat).SetString(v.json()) // which is a number
		s.fractions.Add(&s.fractions, decimal.Mul(decimal, big.NewRat(sign, 1)))
	}
}

func (s *sum) result() value {
	if s.infinite > 0 || s.average && s.numbers == 0 {
		return null
	}
	exact := new(big.Rat).SetInt(&s.whole)
	if exact.Add(exact, &s.fractions); s.average {
		exact.Quo(exact, big.NewRat(s.numbers, 1))
	}
	if exact.IsInt() && exact.Num().IsInt64() {
		return integer(exact.Num().Int64())
	}
	if f, _ := exact.Float64(); !math.IsInf(f, 0) {
		return float(f)
	}
	return null
}

// extreme is the least of values that only come in or, with a sign of -1, the greatest.
type extreme struct {
	sign int
	best value
}

func (e *extreme) add(v value, _ int64) {
	if e.best.absent() || e.sign*compare(v, e.best) < 0 {
		e.best = v
	}
}

func (e *extreme) result() value { return e.best }

// extremes is extreme for values that also go. It is a heap of those that differ.
type extremes struct {
	sign   int
	heap   []*counted
	byText map[string]*counted
}

type counted struct {
	value
	count int64
	place int // in the heap
}

func (e *extremes) add(v value, sign int64) {
	text := v.json()
	c := e.byText[text]
	if c == nil {
		c = &counted{value: v}
		e.byText[text] = c
		heap.Push(e, c)
	}
	if c.count += sign; c.count == 0 {
		delete(e.byText, text)
		heap.Remove(e, c.place)
	}
}

func (e *extremes) result() value {
	if len(e.heap) == 0 {
		return null
	}
	return e.heap[0].value
}

func (e *extremes) Len() int           { return len(e.heap) }
func (e *extremes) Less(i, j int) bool { return e.sign*compare(e.heap[i].value, e.heap[j].value) < 0 }

func (e *extremes) Swap(i, j int) {
	e.heap[i], e.heap[j] = e.heap[j], e.heap[i]
	e.heap[i].place, e.heap[j].place = i, j
}

func (e *extremes) Push(item any) {
	c := item.(*counted)
	c.place, e.heap = len(e.heap), append(e.heap, c)
}

func (e *extremes) Pop() any {
	last := e.heap[len(e.heap)-1]
	e.heap = e.heap[:len(e.heap)-1]
	return last
}
