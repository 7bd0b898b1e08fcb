package hostd

import (
	"context"
	"errors"
	"iter"

	"github.com/hostd/hostd/adapter/model"
	"github.com/hostd/hostd/internal/live"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/tail"
	"github.com/hostd/hostd/internal/wait"
)

// Commit is what a watcher hears. See [model.Commit] for its fields.
type Commit = model.Commit

// Change is one effect of a commit. See [model.Change] for its fields.
type Change = model.Change

// WatchOption narrows Watch or Changes.
type WatchOption func(*watchConfig)

type watchConfig struct{ filter tail.Filter }

func filterOf(options []WatchOption) tail.Filter {
	var config watchConfig
	for _, option := range options {
		option(&config)
	}
	return config.filter
}

// Since starts after a version instead of now.
func Since(version int64) WatchOption { return func(c *watchConfig) { c.filter.Since = &version } }

// InDatabase says which [DB.Identity] the starting version belongs to. If this
// database has another, the watcher starts with a reset.
func InDatabase(identity string) WatchOption {
	return func(c *watchConfig) { c.filter.Identity = identity }
}

// InCollection leaves out the changes to all else, and commits with no others.
func InCollection(name string) WatchOption {
	return func(c *watchConfig) { c.filter.Collection = &name }
}

// Watch streams every commit of every member, once and in order, from the
// moment of the call until ctx ends or the DB is closed; the last pair has
// that error. A slow loop holds nobody up: it catches up from the log, or gets
// a reset where the log no longer reaches.
func (db *DB) Watch(ctx context.Context, options ...WatchOption) iter.Seq2[Commit, error] {
	return db.member.Log().Watch(ctx, filterOf(options))
}

// Changes is Watch from a version up to the moment of the call.
func (db *DB) Changes(ctx context.Context, since int64, options ...WatchOption) iter.Seq2[Commit, error] {
	filter := filterOf(options)
	filter.Since = &since
	return db.member.Log().Changes(ctx, filter)
}

// DiffKind says what happened to a row of a live query's result.
type DiffKind string

// The kinds of diff.
const (
	Entered = DiffKind(live.Entered) // it is new in the result
	Changed = DiffKind(live.Changed) // it was written, and kept its place among the others
	Moved   = DiffKind(live.Moved)   // it was written, and passed other rows
	Left    = DiffKind(live.Left)    // it is gone from the result; the diff has it as it last was there
)

// Diff is what happened to one row. From is its place in the old result and
// Index its place in the new one; either is -1 where it has none. A row that
// only shifts because others came or went has no diff.
type Diff[T any] struct {
	Kind DiffKind `json:"kind"`
	Row[T]
	From  int `json:"from"`
	Index int `json:"index"`
}

// Update brings a live query's result to Version. The first has Rows, which is
// then never nil. Each later one has Diffs: the rows that left, and then the
// others by ascending Index.
type Update[T any] struct {
	Version int64     `json:"version"`
	Rows    []Row[T]  `json:"rows,omitzero"`
	Diffs   []Diff[T] `json:"diffs,omitzero"`
}

// Apply returns the result after u, given the one before, which it leaves alone.
func (u Update[T]) Apply(rows []Row[T]) []Row[T] {
	if u.Rows != nil {
		return u.Rows
	}
	replaced := make([]bool, len(rows))
	var placed []Diff[T]
	for _, d := range u.Diffs {
		if d.From >= 0 {
			replaced[d.From] = true
		}
		if d.Index >= 0 {
			placed = append(placed, d)
		}
	}
	next := make([]Row[T], 0, len(rows)+len(placed))
	for i := 0; i <= len(rows); i++ {
		for len(placed) > 0 && placed[0].Index == len(next) {
			next, placed = append(next, placed[0].Row), placed[1:]
		}
		if i < len(rows) && !replaced[i] {
			next = append(next, rows[i])
		}
	}
	return next
}

// Live streams q's result, and then an update for each commit, of any member,
// that changes it, until ctx ends or the DB is closed; the last pair has that
// error. It outlives any failover. A slow loop holds nobody up, and may get
// several commits as one update. The result is kept in memory.
//
// On an on-demand collection it holds a lease for q. It starts with the rows
// that are here, others enter as they are loaded, and a failed load ends it.
func (c *Collection[T]) Live(ctx context.Context, q Query) iter.Seq2[Update[T], error] {
	return func(yield func(Update[T], error) bool) {
		if err := c.live(ctx, q, func(u Update[T]) bool { return yield(u, nil) }); err != nil {
			yield(Update[T]{}, protocol.AsError(err))
		}
	}
}

func (c *Collection[T]) live(ctx context.Context, q Query, yield func(Update[T]) bool) error {
	compiled, err := c.compile(q)
	if err != nil {
		return err
	}
	demand := func(ctx context.Context, fail func(error)) (func(), error) {
		return c.db.sources.KeepLoaded(ctx, c.name, compiled, fail)
	}
	return c.db.board.Follow(ctx, c.name, compiled, demand, func(stored live.Update) (bool, error) {
		update, err := c.decodeUpdate(stored)
		return err == nil && yield(update), err
	})
}

func (c *Collection[T]) decodeUpdate(stored live.Update) (update Update[T], err error) {
	update.Version = stored.Version
	if stored.Diffs == nil {
		update.Rows, err = c.decodeAll(stored.Rows)
	}
	for _, d := range stored.Diffs {
		row, err := c.decode(d.Row)
		if err != nil {
			return Update[T]{}, err
		}
		update.Diffs = append(update.Diffs, Diff[T]{DiffKind(d.Kind), row, d.From, d.Index})
	}
	return update, err
}

// Wait returns a row that matches a filter, at once if there is one, or else
// from the first commit that makes one match, even if the next undoes it. It is
// ErrTimeout at the deadline of ctx, or after 30 s if that has none.
func (c *Collection[T]) Wait(ctx context.Context, where string, args ...any) (row Row[T], err error) {
	ctx, cancel := wait.Bounded(ctx)
	defer cancel()
	err = c.live(ctx, Query{Where: where, Args: args, Limit: new(1)}, func(u Update[T]) bool {
		rows := u.Apply(nil)
		if len(rows) > 0 {
			row = rows[0]
		}
		return len(rows) == 0
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return row, protocol.Errorf(protocol.Timeout, "no row in %q matched before the deadline", c.name)
	}
	return row, protocol.Typed(err)
}
