package live

import (
	"iter"
	"slices"
	"sort"
)

// chunkSize is what a chunk starts with. It is split at twice that.
const chunkSize = 512

// ranked is entries in their order, in chunks, so that a change moves only a few.
// No chunk is empty, and no two entries compare as equal.
type ranked struct {
	compare func(a, b *entry) int
	chunks  [][]*entry
	size    int
}

// newRanked takes over entries that are in order.
func newRanked(entries []*entry, compare func(a, b *entry) int) *ranked {
	return &ranked{compare: compare, chunks: slices.Collect(slices.Chunk(entries, chunkSize)), size: len(entries)}
}

// find returns where e is, or belongs. There must be a chunk.
func (r *ranked) find(e *entry) (chunk, i int) {
	chunk = sort.Search(len(r.chunks)-1, func(c int) bool { return r.compare(r.chunks[c+1][0], e) > 0 })
	i, _ = slices.BinarySearchFunc(r.chunks[chunk], e, r.compare)
	return chunk, i
}

// rank counts the entries before e, which is among them.
func (r *ranked) rank(e *entry) int {
	chunk, rank := r.find(e)
	for _, before := range r.chunks[:chunk] {
		rank += len(before)
	}
	return rank
}

func (r *ranked) insert(e *entry) {
	if r.size++; r.size == 1 {
		r.chunks = [][]*entry{{e}}
		return
	}
	c, i := r.find(e)
	chunk := slices.Insert(r.chunks[c], i, e)
	if r.chunks[c] = chunk; len(chunk) >= 2*chunkSize {
		r.chunks = slices.Replace(r.chunks, c, c+1, slices.Clone(chunk[:chunkSize]), slices.Clone(chunk[chunkSize:]))
	}
}

// remove takes out e, which is among them. A chunk that has shrunk joins the next.
func (r *ranked) remove(e *entry) {
	r.size--
	c, i := r.find(e)
	switch r.chunks[c] = slices.Delete(r.chunks[c], i, i+1); {
	case len(r.chunks[c]) == 0:
		r.chunks = slices.Delete(r.chunks, c, c+1)
	case c+1 < len(r.chunks) && len(r.chunks[c])+len(r.chunks[c+1]) <= chunkSize:
		r.chunks = slices.Replace(r.chunks, c, c+2, slices.Concat(r.chunks[c], r.chunks[c+1]))
	}
}

func (r *ranked) last() *entry {
	chunk := r.chunks[len(r.chunks)-1]
	return chunk[len(chunk)-1]
}

// between yields the entries whose ranks are from or more, and less than to.
func (r *ranked) between(from, to int) iter.Seq2[int, *entry] {
	return func(yield func(int, *entry) bool) {
		first := 0 // the rank of the chunk's first
		for _, chunk := range r.chunks {
			if first >= to {
				return
			}
			for i := max(from-first, 0); i < min(len(chunk), to-first); i++ {
				if !yield(first+i, chunk[i]) {
					return
				}
			}
			first += len(chunk)
		}
	}
}
