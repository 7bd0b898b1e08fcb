package hostd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"sync"
	"time"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/adapter/query"
	"github.com/hostd/hostd/internal/demand"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/internal/wait"
)

// Lease keeps a subset or a row loaded, through any change of owner or leader,
// until it is released or its member closes or dies.
type Lease struct {
	release func()
	failed  chan error
}

// Release ends the lease. Calling it again does nothing.
func (l *Lease) Release() { l.release() }

// Failed receives the error when loading again fails, as it may under a new
// owner. The lease stands, and taking another for the same rows tries again.
func (l *Lease) Failed() <-chan error { return l.failed }

// Demand asks the collection's source for the rows that q needs, and returns
// once they can be read here. Equal subsets are loaded once, however many
// members want them. ctx bounds only the wait, which is 30 s if it has no
// deadline. A load's failure is ErrSource or ErrRetryable.
func (c *Collection[T]) Demand(ctx context.Context, q Query) (*Lease, error) {
	compiled, err := c.compile(q)
	if err != nil {
		return nil, err
	}
	want, err := subsetWant(compiled)
	if err != nil {
		return nil, err
	}
	return c.db.lease(ctx, c.name, want)
}

// DemandRow is [Collection.Demand] for one row. It is no error if the source has none such.
func (c *Collection[T]) DemandRow(ctx context.Context, key string) (*Lease, error) {
	want, err := newWant(demand.Row, key, Subset{Key: key})
	if err = cmp.Or(protocol.CheckCollection(c.name), protocol.CheckKey(key), err); err != nil {
		return nil, err
	}
	return c.db.lease(ctx, c.name, want)
}

func (db *DB) lease(ctx context.Context, collection string, want demand.Want) (*Lease, error) {
	ctx, cancel := wait.Bounded(ctx)
	defer cancel()
	lease, first, answered := &Lease{failed: make(chan error, 1)}, make(chan error, 1), false
	var err error
	lease.release, err = db.want(ctx, collection, want, func(answer demand.Answer) {
		if !answered {
			answered = true
			first <- errorOf(answer)
		} else if answer.Err != nil && len(lease.failed) == 0 {
			lease.failed <- answer.Err
		}
	})
	if err != nil {
		return nil, err
	}
	select {
	case err = <-first:
	case <-db.life.Done():
		err = protocol.Closed()
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err == nil {
		return lease, nil
	}
	if lease.Release(); errors.Is(err, context.DeadlineExceeded) {
		return nil, db.explainDemand(context.WithoutCancel(ctx), collection)
	}
	return nil, protocol.AsError(err)
}

func errorOf(answer demand.Answer) error {
	if answer.Err == nil {
		return nil
	}
	return answer.Err
}

// explainDemand is the timeout of a wait for a collection's source.
func (db *DB) explainDemand(ctx context.Context, collection string) error {
	ctx, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
	defer cancel()
	why := "no member runs its source"
	roles, _ := db.roles(ctx) // without them, the plain reason has to do
	for _, role := range roles {
		if role.Kind+":"+role.Name != sourceRole+collection {
			continue
		}
		status := SourceStatus{Collection: collection, Owner: &role}
		if why = "its owner is " + system.Describe(role.PID).String(); !role.Stopped {
			db.askOwner(ctx, &status)
		}
		if status.LastError != "" {
			why += ", whose source is restarting after: " + status.LastError
		} else if status.State == "starting" {
			why += ", whose source has not said that it is ready"
		}
	}
	return protocol.Errorf(protocol.Timeout, "the deadline passed before the demand on %q was met: %s", collection, why)
}

// RemoteResult is one result of a remote query, or one of its errors, which is
// ErrSource or ErrRetryable. More may follow either.
type RemoteResult struct {
	Value json.RawMessage
	Err   error
}

// ErrSuperseded ends the stream of a remote query whose id was used again.
var ErrSuperseded = sentinel(protocol.Conflict, protocol.CodeSuperseded, "another remote query has taken this one's id")

// Ask puts a remote query to the collection's source, and streams the results,
// starting with the latest if an equal query is already being answered. A slow
// loop misses all but the last 64. The stream can be read once. It outlives any
// failover, and ends with an error when ctx ends, the DB is closed or q.ID is
// used again. The query stands until then, or until the loop is left.
func (c *Collection[T]) Ask(ctx context.Context, q RemoteQuery) (iter.Seq2[RemoteResult, error], error) {
	want, err := q.want()
	if err = cmp.Or(protocol.CheckCollection(c.name), err); err != nil {
		return nil, protocol.AsError(err)
	}
	var mu sync.Mutex // guards unread
	var unread []demand.Answer
	arrived := make(chan struct{}, 1)
	release, err := c.db.want(ctx, c.name, want, func(answer demand.Answer) {
		mu.Lock()
		defer mu.Unlock()
		unread = demand.Keep(unread, answer)
		wake(arrived)
	})
	if err != nil {
		return nil, err
	}
	ctx, end := context.WithCancelCause(ctx)
	id := [2]string{c.name, q.ID}
	if q.ID != "" {
		if earlier, ok := c.db.remoteQueries.Swap(id, &end); ok {
			(*earlier.(*context.CancelCauseFunc))(ErrSuperseded)
		}
	}
	unwatch := context.AfterFunc(c.db.life, func() { end(protocol.Closed()) })
	context.AfterFunc(ctx, func() {
		unwatch()
		release()
		c.db.remoteQueries.CompareAndDelete(id, &end)
	})
	return func(yield func(RemoteResult, error) bool) {
		defer end(nil)
		for ctx.Err() == nil {
			mu.Lock()
			answers := unread
			unread = nil
			mu.Unlock()
			for _, answer := range answers {
				if ctx.Err() == nil && !yield(RemoteResult{answer.Value, errorOf(answer)}, nil) {
					return
				}
			}
			select {
			case <-arrived:
			case <-ctx.Done():
			}
		}
		yield(RemoteResult{}, endOf(ctx))
	}, nil
}

// liveLease is the lease that a live query holds once its collection is on-demand.
type liveLease struct {
	db         *DB
	collection string
	query      query.Query
	// fail ends the live query.
	fail    context.CancelCauseFunc
	release func() // nil while there is no lease
}

// take takes the lease if it is due, and does not wait for the load.
func (l *liveLease) take(ctx context.Context) error {
	stored, err := read(ctx, l.db, func(c *adapter.Conn) (adapter.Sourced, error) { return c.Sourced(l.collection) })
	if err != nil || !stored.OnDemand || l.release != nil {
		return err
	}
	want, err := subsetWant(l.query)
	if err == nil {
		l.release, err = l.db.want(ctx, l.collection, want, func(answer demand.Answer) {
			if answer.Err != nil {
				l.fail(answer.Err)
			}
		})
	}
	return err
}

// notice takes the lease if a commit may have made the collection on-demand.
func (l *liveLease) notice(ctx context.Context, commit Commit) error {
	marked := commit.Reset
	for i := range commit.Changes {
		marked = marked || commit.Changes[i].Name == adapter.OnDemandMeta
	}
	if !marked {
		return nil
	}
	return l.take(ctx)
}

// end releases the lease, and returns the error of the live query that ended with err.
func (l *liveLease) end(ctx context.Context, err error) error {
	if l.release != nil {
		l.release()
	}
	if cause := context.Cause(ctx); err != nil && (errors.Is(cause, ErrSource) || errors.Is(cause, ErrRetryable)) {
		return cause
	}
	return err
}
