package hostd

import (
	"context"
	"encoding/json"
	"iter"

	"github.com/hostd/hostd/adapter/query"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/source"
)

// Source feeds a collection from outside. Of the members that register one for
// a collection, one is its owner and runs it. A source that is also a [Loader]
// makes the collection on-demand, and one that is an [Answerer] takes remote queries.
type Source interface {
	// Run connects, calls feed.Ready, and commits what it receives from
	// feed.Cursor on, until ctx ends. Returning nil counts as Ready, and leaves
	// ctx and feed in force. After an error everything is unloaded, and Run is
	// called again with a new feed, in 100 ms at first and 5 s at most.
	Run(ctx context.Context, feed *Feed) error
}

// Loader is a source that fetches only what some member wants. Its methods are
// called concurrently for different subsets, and never before feed.Ready.
type Loader interface {
	Source
	// Load returns once it has committed the subset's rows. ctx lasts until the
	// subset is no longer wanted, so it can govern work that keeps them current.
	// An error that is marked [Retryable] is tried up to five times in all.
	Load(ctx context.Context, feed *Feed, subset Subset) error
	// Unload follows each Load once, also one that failed or was cancelled, and
	// also when Run's context has ended. The rows stay unless it deletes them.
	// Its error is only logged.
	Unload(ctx context.Context, feed *Feed, subset Subset) error
}

// Answerer is a source that takes remote queries.
type Answerer interface {
	Source
	// Answer passes send each result, of up to 1 MiB as JSON, or error, until
	// ctx ends because nobody asks any longer. It may return earlier; an error
	// that it returns is treated as one from Load.
	Answer(ctx context.Context, query RemoteQuery, send func(result any, err error)) error
}

// Retryable marks a source's error as one that may pass. nil stays nil.
func Retryable(err error) error {
	if err == nil {
		return nil
	}
	return protocol.Coded(protocol.Failed, protocol.CodeRetryable, "%w", err)
}

// SourceOption changes a registration.
type SourceOption func(*Registration)

// SourceSchema declares the schema version of the rows that a source commits;
// the default is 0. If the stored version is lower, registering resets the
// collection: its rows and metadata go, the cursor too. If it is higher, or once
// it becomes so, the source does not run, and the error is ErrSchema.
func SourceSchema(version int64) SourceOption { return func(r *Registration) { r.schema = version } }

// Registration is a member's standing offer to run a source.
type Registration struct {
	schema   int64
	standing *source.Registration
}

// RegisterSource has the member stand for owner of the collection, until the
// registration or the DB is closed. ctx bounds only the registering. A member
// can have one source for a collection: a second is ErrConflict.
func (c *Collection[T]) RegisterSource(ctx context.Context, src Source, options ...SourceOption) (*Registration, error) {
	r := &Registration{}
	for _, option := range options {
		option(r)
	}
	var err error
	if r.standing, err = c.db.sources.Register(ctx, c.name, functionsOf(src), r.schema); err != nil {
		return nil, err
	}
	return r, nil
}

// functionsOf converts the pointer to a run's feed and does not wrap it, so that
// all calls of one run get the same *Feed: sources use it as a map key.
func functionsOf(src Source) (functions source.Source) {
	if src != nil {
		functions.Run = func(ctx context.Context, f *source.Feed) error { return src.Run(ctx, (*Feed)(f)) }
	}
	if loader, ok := src.(Loader); ok {
		functions.Load = func(ctx context.Context, f *source.Feed, s source.Subset) error {
			return loader.Load(ctx, (*Feed)(f), Subset(s))
		}
		functions.Unload = func(ctx context.Context, f *source.Feed, s source.Subset) error {
			return loader.Unload(ctx, (*Feed)(f), Subset(s))
		}
	}
	if answerer, ok := src.(Answerer); ok {
		functions.Answer = func(ctx context.Context, q source.RemoteQuery, send func(any, error)) error {
			return answerer.Answer(ctx, RemoteQuery(q), send)
		}
	}
	return functions
}

// Close withdraws the source, and returns once its methods have.
func (r *Registration) Close() { r.standing.Close() }

// Wait returns when the member no longer stands: nil after [Registration.Close],
// else why, such as ErrSchema or ErrClosed.
func (r *Registration) Wait() error { return r.standing.Wait() }

// Feed is how one run of a source writes. It is safe for concurrent use.
type Feed source.Feed

func (f *Feed) run() *source.Feed { return (*source.Feed)(f) }

// Collection is the name of the collection that is fed.
func (f *Feed) Collection() string { return f.run().Collection() }

// Cursor is the cursor that was stored when this run began, or nil.
func (f *Feed) Cursor() json.RawMessage { return f.run().Cursor() }

// SetCursor returns the op that stores a cursor, to commit with the rows that
// lead up to it. It is the collection's metadata named "cursor".
func (f *Feed) SetCursor(cursor any) Op { return SetMeta(f.Collection(), source.CursorMeta, cursor) }

// Ready says that the source can take loads and remote queries.
func (f *Feed) Ready() { f.run().Ready() }

// Restart ends this run as an error from Run would. It is for a source that
// learns of a broken connection elsewhere than in Run.
func (f *Feed) Restart(why error) { f.run().Restart(why) }

// Commit applies ops whole or not at all, unless another member has become the
// owner, or someone else has truncated or reset the collection. No ops is no
// commit. ctx is looked at only before the ops are sent. After a truncate of the
// collection, the subsets in demand are unloaded and loaded again.
//
// Any failure but that of ctx ends the run: later commits are refused, and the
// source starts again from the stored cursor.
func (f *Feed) Commit(ctx context.Context, ops ...Op) error {
	return f.run().Commit(ctx, ops...)
}

// Lease keeps a subset or a row loaded, through any change of owner or leader,
// until it is released or its member closes or dies.
type Lease struct {
	held *source.Lease
}

func leaseOf(held *source.Lease, err error) (*Lease, error) {
	if err != nil {
		return nil, err
	}
	return &Lease{held}, nil
}

// Release ends the lease. Calling it again does nothing.
func (l *Lease) Release() { l.held.Release() }

// Failed receives the error when loading again fails, as it may under a new
// owner. The lease stands, and taking another for the same rows tries again.
func (l *Lease) Failed() <-chan error { return l.held.Failed() }

// Demand asks the collection's source for the rows that q needs, and returns
// once they can be read here. Equal subsets are loaded once, however many
// members want them. ctx bounds only the wait, which is 30 s if it has no
// deadline. A load's failure is ErrSource or ErrRetryable.
func (c *Collection[T]) Demand(ctx context.Context, q Query) (*Lease, error) {
	compiled, err := c.compile(q)
	if err != nil {
		return nil, err
	}
	return leaseOf(c.db.sources.Demand(ctx, c.name, compiled))
}

// DemandRow is [Collection.Demand] for one row. It is no error if the source has none such.
func (c *Collection[T]) DemandRow(ctx context.Context, key string) (*Lease, error) {
	return leaseOf(c.db.sources.DemandRow(ctx, c.name, key))
}

// RemoteResult is one result of a remote query, or one of its errors, which is
// ErrSource or ErrRetryable. More may follow either.
type RemoteResult struct {
	Value json.RawMessage
	Err   error
}

// Ask puts a remote query to the collection's source, and streams the results,
// starting with the latest if an equal query is already being answered. A slow
// loop misses all but the last 64. The stream can be read once. It outlives any
// failover, and ends with an error when ctx ends, the DB is closed or q.ID is
// used again. The query stands until then, or until the loop is left.
func (c *Collection[T]) Ask(ctx context.Context, q RemoteQuery) (iter.Seq2[RemoteResult, error], error) {
	results, err := c.db.sources.Ask(ctx, c.name, source.RemoteQuery(q))
	if err != nil {
		return nil, err
	}
	return convert(results, func(r source.RemoteResult) RemoteResult { return RemoteResult(r) }), nil
}

// Subset is what a [Loader] is asked for: the row Key or, if that is empty, the
// first Limit rows by OrderBy that match Where. Loading more does no harm.
type Subset struct {
	// ID is the same for equal subsets, however they were written.
	ID    string     `json:"id"`
	Key   string     `json:"key,omitzero"`
	Where query.Expr `json:"where,omitzero"`
	// OrderBy is empty unless there is a Limit.
	OrderBy query.Order `json:"orderBy,omitzero"`
	Limit   *int        `json:"limit,omitzero"`
}

// Match reports whether a row has the subset's key or passes its filter. It ignores the limit.
func (s Subset) Match(key string, document []byte) bool {
	if s.Key != "" {
		return key == s.Key
	}
	return s.Where.Match(key, document)
}

// String describes the subset for people.
func (s Subset) String() string { return source.Subset(s).String() }

// RemoteQuery is a question for a collection's source, whose results are not stored.
type RemoteQuery struct {
	// ID, if the asker gives one, makes this query replace the member's earlier
	// one with that id on the collection. The source gets an id of hostd's,
	// which is the same for equal names and arguments.
	ID   string `json:"id,omitzero"`
	Name string `json:"name"`
	// Args is any JSON value of up to 1 MiB, or nil.
	Args json.RawMessage `json:"args,omitzero"`
}
