package hostd

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strings"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/leader"
	"github.com/hostd/hostd/internal/protocol"
)

const sourceRole = "source:"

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

// The failures of a load or a remote query. Each is one or the other.
var (
	// ErrSource is a failure that the source did not mark [Retryable].
	ErrSource = sentinel(protocol.Failed, protocol.CodeSource, "the source failed")
	// ErrRetryable is a failure that may pass, so that asking again is worth while.
	ErrRetryable = sentinel(protocol.Failed, protocol.CodeRetryable, "the source failed for now")
)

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
	db         *DB
	collection string
	source     Source
	schema     int64

	stop context.CancelCauseFunc
	done chan struct{}
	err  error // set before done is closed
}

var errUnregistered = errors.New("the source was unregistered")

// RegisterSource has the member stand for owner of the collection, until the
// registration or the DB is closed. ctx bounds only the registering. A member
// can have one source for a collection: a second is ErrConflict.
func (c *Collection[T]) RegisterSource(ctx context.Context, source Source, options ...SourceOption) (*Registration, error) {
	life, stop := context.WithCancelCause(context.Background())
	r := &Registration{db: c.db, collection: c.name, source: source, stop: stop, done: make(chan struct{})}
	for _, option := range options {
		option(r)
	}
	if err := r.check(ctx); err != nil {
		return nil, protocol.AsError(err)
	}
	if _, taken := c.db.sources.LoadOrStore(c.name, r); taken {
		return nil, protocol.Errorf(protocol.Conflict, "this member already has a source for %q", c.name)
	}
	if _, err := r.prepare(ctx); err != nil {
		c.db.sources.Delete(c.name)
		return nil, protocol.AsError(err)
	}
	if r.schema > 0 {
		c.db.schemas.versions.Store(c.name, r.schema)
	}
	// Not a task of the DB: Close gives a role's holder only so long to return.
	go func() {
		defer close(r.done)
		defer c.db.sources.Delete(c.name)
		defer context.AfterFunc(c.db.life, func() { stop(protocol.Closed()) })()
		r.err = r.stand(life)
	}()
	return r, nil
}

func (r *Registration) check(ctx context.Context) error {
	_, loads := r.source.(Loader)
	_, answers := r.source.(Answerer)
	switch err := protocol.CheckCollection(r.collection); {
	case err != nil:
		return err
	case r.source == nil:
		return protocol.Errorf(protocol.Invalid, "the source for %q is nil", r.collection)
	case r.schema < 0:
		return protocol.Errorf(protocol.Invalid, "a schema version cannot be negative, as %d is", r.schema)
	case r.db.member.Stance() != leader.Standing:
		return protocol.Errorf(protocol.Invalid, "a member that was opened read-only or one-shot cannot have a source")
	case loads || answers:
		return r.db.needBus(ctx)
	}
	return nil
}

// prepare brings the stored collection in line with the source, and returns its reset epoch.
func (r *Registration) prepare(ctx context.Context) (epoch int64, err error) {
	_, onDemand := r.source.(Loader)
	inLine := func(stored adapter.Sourced, err error) (bool, error) {
		switch epoch = stored.Epoch; {
		case err != nil:
		case stored.Synced:
			err = protocol.Errorf(protocol.Invalid, "%q is synced with an upstream, so it cannot have a source", r.collection)
		case stored.Schema > r.schema:
			err = adapter.SchemaMismatch(r.collection, r.schema, stored.Schema)
		}
		return stored.Schema == r.schema && stored.OnDemand == onDemand, err
	}
	if ok, err := read(ctx, r.db, func(c *adapter.Conn) (bool, error) { return inLine(c.Sourced(r.collection)) }); ok || err != nil {
		return epoch, err
	}
	err = r.db.member.Writer.Update(ctx, func(tx *adapter.Tx) error {
		if ok, err := inLine(tx.Sourced(r.collection)); ok || err != nil {
			return err
		}
		schema, err := tx.Schema(r.collection)
		if err == nil && schema < r.schema {
			err = tx.Reset(ctx, r.collection, r.schema)
			epoch++
		}
		mark := json.RawMessage("null")
		if onDemand {
			mark = json.RawMessage("true")
		}
		if err == nil {
			err = tx.SetMeta(r.collection, "", adapter.OnDemandMeta, mark)
		}
		if err != nil {
			return err
		}
		return tx.Log("source-" + strings.ToLower(rand.Text()))
	})
	return epoch, err
}

func (r *Registration) stand(ctx context.Context) error {
	for {
		err := r.db.hold(ctx, sourceRole+r.collection, r.own)
		switch {
		case errors.Is(context.Cause(ctx), errUnregistered):
			return nil
		case r.db.life.Err() != nil:
			return protocol.Closed()
		case err != nil:
			r.db.logger.Warn("a source has ended", "collection", r.collection, "error", err)
			return protocol.AsError(err)
		}
	}
}

// Close withdraws the source, and returns once its methods have.
func (r *Registration) Close() {
	r.stop(errUnregistered)
	<-r.done
}

// Wait returns when the member no longer stands: nil after [Registration.Close],
// else why, such as ErrSchema or ErrClosed.
func (r *Registration) Wait() error {
	<-r.done
	return r.err
}
