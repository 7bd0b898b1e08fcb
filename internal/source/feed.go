package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/tail"
)

// CursorMeta is the name in a collection's metadata of its source's cursor.
const CursorMeta = "cursor"

// Feed is how one run of a source writes. It is safe for concurrent use.
type Feed struct {
	owner  *owner
	ctx    context.Context // that of the run
	end    context.CancelCauseFunc
	cursor json.RawMessage
	ready  func()

	// mu is held for each commit, so that none overtakes one that fails. It
	// guards unsettled, and changes to epoch.
	mu    sync.Mutex
	epoch atomic.Int64
	// unsettled says that a commit may yet apply, until the term ends.
	unsettled bool
}

// Collection is the name of the collection that is fed.
func (f *Feed) Collection() string { return f.owner.collection }

// Cursor is the cursor that was stored when this run began, or nil.
func (f *Feed) Cursor() json.RawMessage { return f.cursor }

// Ready says that the source can take loads and remote queries.
func (f *Feed) Ready() { f.ready() }

// Restart ends this run.
func (f *Feed) Restart(why error) { f.end(why) }

// Commit applies ops under the fences of the term and of the epoch. A failure
// ends the run, as later ops may rest on these. The commit waits under the
// term's context, not ctx, so that its outcome is nearly always known.
func (f *Feed) Commit(ctx context.Context, ops ...protocol.Op) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.ctx.Err() != nil:
		return protocol.Coded(protocol.Conflict, protocol.CodeFenced, "this run of the source has ended: %s", context.Cause(f.ctx))
	case ctx.Err() != nil || len(ops) == 0:
		return protocol.Typed(ctx.Err())
	}
	o := f.owner
	call, _ := ctx.Value(loadCallKey{}).(*loadCall)
	request, err := o.member.Request(o.ctx, ops, member.CommitOptions{FromSource: true})
	if err == nil {
		request.AddFences(o.member.Fences(ctx))
		request.RequireSchema(o.collection, o.schema)
		request.Epochs = map[string]int64{o.collection: f.epoch.Load()}
		_, err = o.member.Commit(o.ctx, request)
	}
	if err != nil {
		f.unsettled = errors.Is(err, protocol.ErrUnknownOutcome)
		if call != nil && faultOfOps(err) {
			call.rejected.Store(protocol.AsError(err))
		}
		f.end(err)
		return err
	}
	f.noteTruncates(call, ops)
	return nil
}

// noteTruncates follows the epoch through the feed's own truncates, and has what
// they emptied loaded again. call is the Load whose context committed ops, or nil.
func (f *Feed) noteTruncates(call *loadCall, ops []protocol.Op) {
	o := f.owner
	truncated, refilled := false, false
	for i := range ops {
		switch op := &ops[i]; {
		case op.Collection != o.collection:
		case op.Kind == protocol.OpTruncate:
			f.epoch.Add(1)
			truncated, refilled = true, false
		case op.Kind == protocol.OpPut, op.Kind == protocol.OpInsert:
			refilled = true
		}
	}
	if !truncated {
		return
	}
	spared := ""
	if call != nil && (refilled || !call.returned.Load()) { // it sees to its own rows
		spared = call.id
	}
	left := 0
	o.step(func() { left = o.table.Reload(spared) })
	if left > 0 {
		o.member.Warn(fmt.Sprintf("the source of %q truncates it whenever it loads, so %d subsets may lack rows: "+
			"have it delete only the rows that it replaces", o.collection, left))
	}
}

// loadCall is what a commit knows of the Load whose context it was given.
type loadCall struct {
	id       string
	returned atomic.Bool
	// rejected says that a commit was bad. The Load must count as failed, or it would end each later run too.
	rejected atomic.Pointer[protocol.Error]
}

type loadCallKey struct{}

func faultOfOps(err error) bool {
	return errors.Is(err, protocol.ErrInvalid) || errors.Is(err, protocol.ErrNotFound) ||
		errors.Is(err, protocol.ErrConflict) && !errors.Is(err, protocol.ErrFenced) && !errors.Is(err, protocol.ErrSchema)
}

// current reports whether the run may go on, and ends it if the term has ended
// or someone else has reset the collection.
func (f *Feed) current() bool {
	o := f.owner
	check := func(c *adapter.Conn) error {
		stored, err := c.Sourced(o.collection)
		if err == nil && stored.Epoch != f.epoch.Load() {
			return adapter.WasReset(o.collection)
		} else if err != nil {
			return err
		}
		return o.checkTerm(c)
	}
	if o.member.Read(f.ctx, check) != nil {
		f.mu.Lock() // the truncate may be the feed's own, and not yet counted
		defer f.mu.Unlock()
		if err := o.member.Read(f.ctx, check); err != nil {
			f.end(err)
		}
	}
	return f.ctx.Err() == nil
}

// watchResets ends the run as soon as someone else resets the collection.
func (f *Feed) watchResets(since int64) {
	truncates := func(c protocol.Change) bool { return c.Op == protocol.OpTruncate }
	for commit, err := range f.owner.member.Log().Watch(f.ctx, tail.Filter{Since: &since, Collection: &f.owner.collection}) {
		if err != nil {
			f.end(err)
		} else if commit.Reset || slices.ContainsFunc(commit.Changes, truncates) {
			f.current()
		}
	}
}

// settled waits for the commit under way, and reports whether all outcomes are known.
func (f *Feed) settled() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.unsettled
}
