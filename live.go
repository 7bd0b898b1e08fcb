package hostd

import (
	"context"
	"encoding/json"
	"errors"
	"iter"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/adapter/query"
	"github.com/hostd/hostd/internal/live"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wait"
)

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

func (c *Collection[T]) live(ctx context.Context, q Query, yield func(Update[T]) bool) (err error) {
	compiled, err := c.compile(q)
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	lease := liveLease{db: c.db, collection: c.name, query: compiled, fail: fail}
	defer func() { err = lease.end(ctx, err) }()
	reads, cancel := wait.UntilFinished(ctx)
	defer cancel()
	result, err := live.New(liveStore{reads, c.db, c.name}, c.name, compiled)
	if err != nil {
		return err
	}
	if err := lease.take(reads); err != nil {
		return err
	}
	rows, err := c.decodeAll(result.Rows())
	if err != nil || !yield(Update[T]{Version: result.Version(), Rows: rows}) {
		return err
	}
	more := true
	follow := func(commits iter.Seq2[Commit, error]) error {
		for commit, err := range commits {
			var update Update[T]
			if err == nil {
				err = lease.notice(reads, commit)
			}
			if err == nil {
				update, err = c.advance(result, commit)
			}
			if more = len(update.Diffs) == 0 || yield(update); err != nil || !more {
				return err
			}
		}
		return nil
	}
	err = follow(c.db.Watch(ctx, Since(result.Version()), InCollection(c.name)))
	if more && errors.Is(err, context.Canceled) && wait.Finishing(ctx) {
		return follow(c.db.Changes(reads, result.Version(), InCollection(c.name)))
	}
	return err
}

func (c *Collection[T]) advance(result *live.Result, commit Commit) (Update[T], error) {
	diffs, err := result.Advance(commit)
	if err != nil {
		return Update[T]{}, err
	}
	update := Update[T]{Version: result.Version()}
	for _, d := range diffs {
		row, err := c.decode(d.Row)
		if err != nil {
			return Update[T]{}, err
		}
		update.Diffs = append(update.Diffs, Diff[T]{DiffKind(d.Kind), row, d.From, d.Index})
	}
	return update, nil
}

type liveStore struct {
	ctx        context.Context // that of the one live query
	db         *DB
	collection string
}

func (s liveStore) Query(q query.Query) ([]protocol.Row, int64, error) {
	return s.db.queryRows(s.ctx, s.collection, q)
}

func (s liveStore) Meta(key string) (json.RawMessage, error) {
	row, err := read(s.ctx, s.db, func(conn *adapter.Conn) (protocol.Row, error) { return conn.Row(s.collection, key) })
	return row.Meta, err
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
