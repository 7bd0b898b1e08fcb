package source

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/source/demand"
	"github.com/hostd/hostd/internal/wait"
)

const (
	// steady is how long a run or a query must last for earlier failures not to count.
	steady = 30 * time.Second
	// unloadWait is the deadline of an Unload, and lastUnloadWait what is left
	// of it once the run has ended.
	unloadWait, lastUnloadWait = 30 * time.Second, time.Second
)

// restarts spaces the runs of a source that keeps failing.
var restarts = wait.Backoff{First: 100 * time.Millisecond, Max: 5 * time.Second}

// owner runs a source for one term, and does what the demand table asks for.
type owner struct {
	*Registration
	ctx  context.Context // that of the term
	term int64
	// news wakes the goroutine that talks to the members.
	news wait.Signal
	// calls are the goroutines that run the source's methods.
	calls sync.WaitGroup

	mu      sync.Mutex // guards the fields below
	table   *demand.Table
	feed    *Feed // of the latest run
	ready   bool
	lastErr error
	cancels map[string]context.CancelFunc // of each Load, until its Unload
	pids    map[string]int                // the pids of the members in the table
	absent  map[string]time.Time          // when to give up on those not on the bus
}

// own returns nil to stand again, and an error to stand no more.
func (r *Registration) own(ctx context.Context, term int64) error {
	ctx, cancel := context.WithCancel(ctx)
	o := &owner{
		Registration: r, ctx: ctx, term: term, news: wait.NewSignal(), table: demand.NewTable(term),
		cancels: map[string]context.CancelFunc{}, pids: map[string]int{}, absent: map[string]time.Time{},
	}
	var talking sync.WaitGroup
	defer talking.Wait()
	defer cancel()
	talking.Go(o.talk)
	for failures := 0; ; failures++ {
		began := time.Now()
		feed, since, err := o.newFeed()
		switch {
		case errors.Is(err, protocol.ErrFenced):
			return nil
		case errors.Is(err, protocol.ErrSchema), errors.Is(err, protocol.ErrInvalid):
			return err
		case err == nil:
			if err = o.run(feed, since); !feed.settled() {
				return nil // only a new term makes the stored cursor final
			}
		}
		if ctx.Err() != nil {
			return nil
		}
		r.member.Logger().Warn("a source restarts", "collection", r.collection, "error", err)
		o.step(func() { o.lastErr = err })
		if time.Since(began) > steady || errors.Is(err, protocol.ErrFenced) {
			failures = 0
		}
		if !wait.Sleep(ctx, restarts.Delay(failures)) {
			return nil
		}
	}
}

func (o *owner) checkTerm(c *adapter.Conn) error {
	now, err := c.Term(member.StoredRole(member.SourceRole, o.collection))
	if err == nil && now.Number != o.term {
		return protocol.Coded(protocol.Conflict, protocol.CodeFenced, "pid %d has become the owner of %q", now.PID, o.collection)
	}
	return err
}

// newFeed also returns a version from before its epoch and cursor were read.
func (o *owner) newFeed() (*Feed, int64, error) {
	since, err := o.member.Version(o.ctx)
	if err == nil {
		err = o.member.Read(o.ctx, o.checkTerm)
	}
	if err != nil {
		return nil, 0, err
	}
	epoch, err := o.prepare(o.ctx)
	if err != nil {
		return nil, 0, err
	}
	meta, err := member.ReadDurable(o.ctx, o.member, func(c *adapter.Conn) (map[string]json.RawMessage, error) { return c.Meta(o.ctx, o.collection) })
	feed := &Feed{owner: o, cursor: meta[CursorMeta]}
	feed.epoch.Store(epoch)
	return feed, since, err
}

// run returns why the run ended, once all of the source's methods have returned.
func (o *owner) run(feed *Feed, since int64) error {
	feed.ctx, feed.end = context.WithCancelCause(o.ctx)
	feed.ready = func() {
		o.step(func() {
			if feed.ctx.Err() == nil && !o.ready {
				o.ready, o.lastErr = true, nil
				o.table.Start()
			}
		})
	}
	o.step(func() { o.feed = feed })
	o.calls.Go(func() { feed.watchResets(since) })
	o.calls.Go(func() {
		if err := o.source.Run(feed.ctx, feed); err != nil {
			feed.end(err)
		}
		feed.Ready()
	})
	<-feed.ctx.Done()
	o.step(func() {})
	o.calls.Wait()
	return context.Cause(feed.ctx)
}

// step changes the table, and starts the work that follows from it.
func (o *owner) step(change func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.noticeEnd()
	change()
	for _, action := range o.table.Actions() {
		feed, want := o.feed, action.Want
		switch action.Verb {
		case demand.Load:
			ctx, cancel := context.WithCancel(feed.ctx)
			o.cancels[want.ID] = cancel
			o.calls.Go(func() { o.load(ctx, feed, want) })
		case demand.Cancel:
			o.cancels[want.ID]()
		case demand.Unload:
			o.cancels[want.ID]()
			delete(o.cancels, want.ID)
			o.calls.Go(func() { o.unload(feed, want) })
		case demand.Delay:
			time.AfterFunc(action.For, func() { o.step(func() { o.table.Due(want.ID, action.Ticket) }) })
		}
	}
	o.news.Notify()
}

// noticeEnd stops the table if the run has ended. It is called with o.mu held.
func (o *owner) noticeEnd() {
	if o.ready && o.feed.ctx.Err() != nil {
		o.ready = false
		o.table.Stop()
	}
}

func (o *owner) load(ctx context.Context, feed *Feed, want demand.Want) {
	began := time.Now()
	var err error
	call := &loadCall{id: want.ID}
	ctx = context.WithValue(ctx, loadCallKey{}, call)
	if want.Kind == demand.Query {
		err = o.answer(ctx, want)
	} else if o.source.Load != nil {
		var subset Subset
		if subset, err = subsetOf(want); err == nil {
			err = o.source.Load(ctx, feed, subset)
		}
	}
	call.returned.Store(true)
	o.step(func() {
		if ctx.Err() != nil {
			err = nil
			o.noticeEnd() // the run may have ended since step looked
		}
		if rejection := call.rejected.Load(); rejection != nil {
			err = rejection
		}
		if want.Kind == demand.Query && time.Since(began) > steady {
			o.table.Forgive(want.ID)
		}
		o.table.Loaded(want.ID, o.failure(err))
	})
}

func (o *owner) answer(ctx context.Context, want demand.Want) error {
	if o.source.Answer == nil {
		return errors.New("it takes no remote queries")
	}
	query, err := remoteQueryOf(want)
	if err != nil {
		return err
	}
	return o.source.Answer(ctx, query, func(result any, err error) {
		var value []byte
		if err == nil {
			value, err = smallJSON("result", result)
		}
		o.step(func() {
			if ctx.Err() == nil {
				o.table.Publish(want.ID, value, o.failure(err))
			}
		})
	})
}

// failure is a source's error as those who asked get it.
func (o *owner) failure(err error) *protocol.Error {
	if err == nil {
		return nil
	}
	code := protocol.CodeSource
	if errors.Is(err, protocol.ErrRetryable) {
		code = protocol.CodeRetryable
	}
	return protocol.Coded(protocol.Failed, code, "the source of %q failed: %.4000s", o.collection, err)
}

func (o *owner) unload(feed *Feed, want demand.Want) {
	defer o.step(func() { o.table.Unloaded(want.ID) })
	subset, err := subsetOf(want)
	if o.source.Unload == nil || err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(feed.ctx), unloadWait)
	defer cancel()
	defer context.AfterFunc(feed.ctx, func() { time.AfterFunc(lastUnloadWait, cancel) })()
	if err := o.source.Unload(ctx, feed, subset); err != nil && feed.ctx.Err() == nil {
		o.member.Logger().Warn("a source could not unload", "collection", o.collection, "subset", subset.String(), "error", err)
	}
}
