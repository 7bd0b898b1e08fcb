package wait

import "sync"

// Buffer stands between producers that must never block, such as the bus, and
// one reader that may be slow. It is bounded; the producer chooses what happens
// at the bound by calling Add or AddOrEvict. It is safe for concurrent use.
type Buffer[T any] struct {
	limit int
	size  func(T) int
	ready Signal

	mu    sync.Mutex // guards the fields below
	items []T
	used  int
}

// NewBuffer returns a buffer whose items' sizes add up to at most limit. With a
// nil size, each item counts as 1.
func NewBuffer[T any](limit int, size func(T) int) *Buffer[T] {
	if size == nil {
		size = func(T) int { return 1 }
	}
	return &Buffer[T]{limit: limit, size: size, ready: NewSignal()}
}

// Add appends an item if it fits, and reports whether it did.
func (b *Buffer[T]) Add(item T) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.used+b.size(item) > b.limit {
		return false
	}
	b.push(item)
	return true
}

// AddOrEvict appends an item, and drops the oldest ones to make room for it.
func (b *Buffer[T]) AddOrEvict(item T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.items) > 0 && b.used+b.size(item) > b.limit {
		b.pop()
	}
	b.push(item)
}

// Ready receives after an item was added. Take all there is before waiting on it again.
func (b *Buffer[T]) Ready() <-chan struct{} { return b.ready }

// Take removes the oldest item, if there is one.
func (b *Buffer[T]) Take() (item T, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.items) == 0 {
		return item, false
	}
	return b.pop(), true
}

// TakeAll empties the buffer, and returns its items, oldest first.
func (b *Buffer[T]) TakeAll() []T {
	b.mu.Lock()
	defer b.mu.Unlock()
	items := b.items
	b.items, b.used = nil, 0
	return items
}

func (b *Buffer[T]) push(item T) {
	b.items, b.used = append(b.items, item), b.used+b.size(item)
	b.ready.Notify()
}

func (b *Buffer[T]) pop() T {
	item := b.items[0]
	clear(b.items[:1]) // or the slice's array would keep it alive
	b.items, b.used = b.items[1:], b.used-b.size(item)
	return item
}
