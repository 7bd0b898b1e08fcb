package live

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"slices"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/query"
	"github.com/hostd/hostd/internal/tail"
	"github.com/hostd/hostd/internal/wait"
)

// Update brings a result to Version: the first by Rows, each later one by Diffs.
type Update struct {
	Version int64
	Rows    []protocol.Row
	Diffs   []Diff
}

// Demand takes a lease on the rows that a query needs, and does not wait for
// them. It calls fail if they cannot be loaded.
type Demand func(ctx context.Context, fail func(error)) (release func(), err error)

// Follow passes yield a query's result, and then an update for each commit that
// changes it, until yield wants no more or ctx ends. If ctx ends with
// wait.ErrFinish, it first catches up with the commits so far. It calls demand
// once the collection is on-demand.
func (b *Board) Follow(ctx context.Context, collection string, q query.Query, demand Demand, yield func(Update) (more bool, err error)) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	reads, cancel := wait.UntilFinished(ctx)
	defer cancel()
	f := follower{memberStore: memberStore{reads, b.member, collection}, board: b, demand: demand, fail: fail, yield: yield}
	err := f.run(ctx, q)
	if f.release != nil {
		f.release()
	}
	if cause := context.Cause(ctx); err != nil && (errors.Is(cause, protocol.ErrSource) || errors.Is(cause, protocol.ErrRetryable)) {
		return cause
	}
	return err
}

// view is a [Result] or [Groups].
type view interface {
	Version() int64
	Rows() []protocol.Row
	Concerns(change protocol.Change, row query.Row) bool
	Advance(commit protocol.Commit) ([]Diff, error)
}

// follower is the state of one Follow.
type follower struct {
	memberStore
	board  *Board
	demand Demand
	fail   func(error)
	yield  func(Update) (bool, error)

	result  view
	release func() // nil while there is no lease
	more    bool   // whether yield wants more
}

func (f *follower) run(ctx context.Context, q query.Query) (err error) {
	if q.Grouping != nil {
		f.result, err = NewGroups(f.scan, f.collection, q)
	} else {
		f.result, err = New(f.memberStore, f.collection, q)
	}
	if err != nil {
		return err
	}
	if err := f.leaseIfDue(); err != nil {
		return err
	}
	if f.more, err = f.yield(Update{Version: f.result.Version(), Rows: f.result.Rows()}); err != nil || !f.more {
		return err
	}
	err = f.advance(f.commits(ctx))
	if f.more && errors.Is(err, context.Canceled) && wait.Finishing(ctx) {
		return f.advance(f.member.Log().Changes(f.ctx, f.rest()))
	}
	return err
}

// commits streams those that may bear on the result, until ctx or the log ends.
func (f *follower) commits(ctx context.Context) iter.Seq2[protocol.Commit, error] {
	return func(yield func(protocol.Commit, error) bool) {
		reader, collection := f.member.Log().Follow(f.result.Version()), tail.NewCollection(f.collection)
		defer reader.Close()
		defer f.board.join(reader.Version)()
		for more := true; more; {
			if commit := f.board.await(ctx, f.collection, f.result, reader); commit != nil {
				more = yield(*commit, nil)
				continue
			}
			entries, err := reader.Next(ctx)
			if err != nil || len(entries) == 0 {
				more = yield(protocol.Commit{Reset: true, Version: reader.Version}, err) && err == nil
			}
			for i := 0; more && i < len(entries); i++ {
				if collection.MayBeIn(entries[i]) {
					more = yield(entries[i].Commit())
				}
			}
		}
	}
}

func marksOnDemand(c protocol.Change) bool { return c.Name == adapter.OnDemandMeta }

// rest selects the commits that the result does not have yet.
func (f *follower) rest() tail.Filter {
	return tail.Filter{Since: new(f.result.Version()), Collection: &f.collection}
}

func (f *follower) advance(commits iter.Seq2[protocol.Commit, error]) error {
	for commit, err := range commits {
		if err == nil && (commit.Reset || slices.ContainsFunc(commit.Changes, marksOnDemand)) {
			err = f.leaseIfDue()
		}
		var diffs []Diff
		if err == nil {
			diffs, err = f.result.Advance(commit)
		}
		if err == nil && len(diffs) > 0 {
			f.more, err = f.yield(Update{Version: f.result.Version(), Diffs: diffs})
		}
		if err != nil || !f.more {
			return err
		}
	}
	return nil
}

func (f *follower) leaseIfDue() error {
	stored, err := member.Read(f.ctx, f.member, func(c *adapter.Conn) (adapter.Sourced, error) { return c.Sourced(f.collection) })
	if err == nil && stored.OnDemand && f.release == nil {
		f.release, err = f.demand(f.ctx, f.fail)
	}
	return err
}

// memberStore is the Store of a collection in an open database.
type memberStore struct {
	ctx        context.Context // that of the one live query
	member     *member.Member
	collection string
}

func (s memberStore) Query(q query.Query) ([]protocol.Row, int64, error) {
	rows, version, err := s.member.Query(s.ctx, s.collection, q)
	if err == nil {
		err = s.member.AwaitDurable(s.ctx, version)
	}
	return rows, version, err
}

// scan is a [Scan].
func (s memberStore) scan(where query.Expr, begin func(), visit func(protocol.Row)) (int64, error) {
	version, err := s.member.Scan(s.ctx, s.collection, query.Query{Where: where}, begin, visit)
	if err == nil {
		err = s.member.AwaitDurable(s.ctx, version)
	}
	return version, err
}

func (s memberStore) Meta(key string) (json.RawMessage, error) {
	read := func(conn *adapter.Conn) (protocol.Row, error) { return conn.Row(s.collection, key) }
	row, err := member.Read(s.ctx, s.member, read)
	if err == nil && row.Meta != nil { // it may be of a later commit
		err = s.member.AwaitDurable(s.ctx, row.Version)
	}
	return row.Meta, err
}
