package live

import (
	"context"
	"sync"

	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/query"
	"github.com/hostd/hostd/internal/tail"
)

// Board follows the log for all of a member's live queries that are up to date. It
// decodes each commit once, and wakes only those that it bears on. A query that is
// behind reads the log by itself, so the board queues nothing and waits for nobody.
type Board struct {
	member *member.Member

	mu    sync.Mutex // guards the fields below, and the results of those who wait
	users int
	// reading is nil while there are no users, and once the log has failed.
	reading *reading
	// waiting has the followers that wait, by collection.
	waiting map[string]*audience
}

// reading is one run of the board's goroutine.
type reading struct {
	// version is the last that it has looked at.
	version int64
	stop    context.CancelFunc
}

type audience struct {
	collection tail.Collection
	waiters    map[*waiter]struct{}
}

type waiter struct {
	collection string
	result     view
	// version is the last that is known not to bear on the result. It is set as the wait begins and ends.
	version int64
	// woken gets the next commit that does, or nil if the follower must read the log.
	woken chan *protocol.Commit
}

// NewBoard returns the board of a member. It does nothing until a query is followed.
func NewBoard(m *member.Member) *Board { return &Board{member: m, waiting: map[string]*audience{}} }

// join counts a user whose result is at a version.
func (b *Board) join(version int64) (leave func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.users++; b.reading == nil {
		ctx, stop := context.WithCancel(b.member.Life())
		b.reading = &reading{version: version, stop: stop}
		go b.read(ctx, b.reading, version)
	}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.users--; b.users == 0 && b.reading != nil {
			b.reading.stop()
			b.reading = nil
		}
	}
}

func (b *Board) read(ctx context.Context, r *reading, version int64) {
	defer r.stop()
	reader := b.member.Log().Follow(version)
	defer reader.Close()
	for more := true; more; {
		entries, err := reader.Next(ctx)
		b.mu.Lock()
		switch {
		case b.reading != r:
		case err != nil: // each follower meets it too
			b.wakeAll()
			b.reading = nil
		case len(entries) == 0:
			b.wakeAll()
			r.version = reader.Version
		default:
			for _, entry := range entries {
				b.offer(entry)
				r.version = entry.Version
			}
		}
		more = b.reading == r
		b.mu.Unlock()
	}
}

// offer wakes those on whom a commit bears.
func (b *Board) offer(entry protocol.Entry) {
	mentioned := false
	for _, a := range b.waiting {
		mentioned = mentioned || a.collection.MayBeIn(entry)
	}
	if !mentioned {
		return
	}
	whole, err := entry.Commit()
	if err != nil {
		b.wakeAll()
		return
	}
	for _, change := range whole.Changes {
		a := b.waiting[change.Collection]
		if a == nil {
			continue
		}
		row := query.NewSharedRow(change.Key, change.Value)
		for w := range a.waiters {
			if w.version < entry.Version && (marksOnDemand(change) || w.result.Concerns(change, row)) {
				b.wake(w, &whole)
			}
		}
	}
}

func (b *Board) wakeAll() {
	for _, a := range b.waiting {
		for w := range a.waiters {
			b.wake(w, nil)
		}
	}
}

func (b *Board) wake(w *waiter, commit *protocol.Commit) {
	b.remove(w)
	w.version = max(w.version, b.reading.version)
	w.woken <- commit
}

func (b *Board) remove(w *waiter) {
	name := w.collection
	if a := b.waiting[name]; a != nil {
		if delete(a.waiters, w); len(a.waiters) == 0 {
			delete(b.waiting, name)
		}
	}
}

// await waits for the next commit that bears on a result, and moves reader past it. The
// commit is shared, and must not be changed. It is nil if the caller must read on by itself.
func (b *Board) await(ctx context.Context, collection string, result view, reader *tail.Reader) *protocol.Commit {
	w := &waiter{collection: collection, result: result, version: reader.Version, woken: make(chan *protocol.Commit, 1)}
	if !b.add(w) {
		return nil
	}
	select {
	case commit := <-w.woken:
		if reader.Version = w.version; commit != nil {
			reader.Version = commit.Version
		}
		return commit
	case <-ctx.Done():
		b.mu.Lock()
		defer b.mu.Unlock()
		b.remove(w)
		return nil
	}
}

// add refuses a waiter who would miss what the board has looked at already.
func (b *Board) add(w *waiter) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reading == nil || w.version < b.reading.version {
		return false
	}
	name := w.collection
	if b.waiting[name] == nil {
		b.waiting[name] = &audience{collection: tail.NewCollection(name), waiters: map[*waiter]struct{}{}}
	}
	b.waiting[name].waiters[w] = struct{}{}
	return true
}
