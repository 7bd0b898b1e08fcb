package leader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/rundir"
	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/internal/wait"
	"github.com/hostd/hostd/internal/wire"
	"github.com/hostd/hostd/ipcbus"
	"github.com/hostd/hostd/leader/internal/inflight"
	"github.com/hostd/hostd/writer"
)

// replyGrace is how long past its deadline a caller waits for the writer to
// say that nothing was written, which is worth more than an unknown outcome.
const replyGrace = 250 * time.Millisecond

// Call is a request that was sent.
type Call struct {
	router   *Router // nil if it was refused
	ctx      context.Context
	deadline time.Time
	queued   inflight.Call
}

// Commit sends a request and waits for its outcome. If the member's own writer
// is to commit it, that happens on the caller's goroutine, which saves two
// hand-overs between threads.
func (r *Router) Commit(ctx context.Context, request *protocol.Request) (protocol.Receipt, error) {
	return r.send(ctx, request, r.writer.CommitInline).Wait()
}

// Send queues a request behind those sent before, and waits only for room in
// the queue. ctx governs the whole call.
func (r *Router) Send(ctx context.Context, request *protocol.Request) *Call {
	return r.send(ctx, request, r.writer.Wake)
}

// Refused returns a call that failed before it was sent.
func Refused(err error) *Call { return &Call{queued: inflight.Refused(protocol.AsError(err))} }

func (r *Router) send(ctx context.Context, request *protocol.Request, commitLocally func()) *Call {
	if r.config.Participation == ReadOnly {
		return Refused(protocol.Errorf(protocol.Invalid, "the database was opened read-only"))
	}
	if err := cmp.Or(ctx.Err(), r.writer.CheckNotNested(ctx)); err != nil {
		return Refused(err)
	}
	c := &Call{router: r, ctx: ctx, deadline: wait.Deadline(ctx)}
	c.queued = inflight.NewCall(ctx, c.deadline, request)

	r.mu.Lock()
	for !r.closed && r.queue.Full() {
		shrunk := r.queue.Shrunk()
		r.mu.Unlock()
		if err := c.await(shrunk); err != nil {
			return Refused(r.ExplainWait(err))
		}
		r.mu.Lock()
	}
	if r.closed {
		r.mu.Unlock()
		return Refused(protocol.Closed())
	}
	r.queue.Add(&c.queued)
	joined := r.route != nil
	local := r.dispatch()
	r.mu.Unlock()

	if local {
		commitLocally()
	} else if !joined {
		r.start()
	}
	return c
}

// dispatch sends all the calls that can go now. It is called with r.mu held,
// and reports whether any went to the member's own writer, which the caller
// must wake once it has let go of the lock.
func (r *Router) dispatch() (local bool) {
	route := r.route
	if route == nil || route.over() {
		return false
	}
	now := time.Now()
	for c := r.queue.Peek(now); c != nil; c = r.queue.Peek(now) {
		to := r.destination(route, c.Request())
		if !r.queue.Dispatch(to, now) {
			break
		}
		if to.Hub {
			r.forward(route, c.Request())
		} else {
			job := writer.Job{Request: c.Request(), Term: to.Term}
			if route.hub != nil { // a direct job outlives its route
				job.Ended = route.ended
			}
			r.writer.Enqueue(job)
			local = true
		}
	}
	return local
}

// destination says who commits a request. A follower commits direct what its
// leader, which may be an older build, cannot.
func (r *Router) destination(route *Route, request *protocol.Request) inflight.Destination {
	switch {
	case route.hub != nil:
		return inflight.Destination{Term: route.term}
	case route.peer != nil && r.committableBy(request, route.peer.Hub().Capabilities):
		return inflight.Destination{Hub: true, Term: route.term}
	}
	return inflight.Destination{}
}

func (r *Router) committableBy(request *protocol.Request, capabilities []string) bool {
	return adapter.CommittableBy(request, capabilities) && (!r.config.OwnSQL || !request.HasSQL()) && !r.file.NeedsNewerLeader(request, capabilities)
}

// forward sends a request to the leader. It is called with r.mu held.
func (r *Router) forward(route *Route, request *protocol.Request) {
	// A lone request is written at once. Behind others it is queued, so that
	// several share one system call.
	send := route.peer.Send
	if r.queue.OutAtHub() > 1 {
		send = route.peer.Post
	}
	const envelope = 192
	body := wire.Append(make([]byte, 0, envelope+request.Size()), request)
	_ = send(ipcbus.Message{Topic: topicRequest, To: route.peer.Hub().ID, Body: body}) // the route is ending, and will recall it
	route.timeSilence()
}

// answered hands outcomes to their callers, and sends what waited behind them.
func (r *Router) answered(from inflight.Destination, outcomes []protocol.Outcome) {
	r.mu.Lock()
	for i := range outcomes {
		r.queue.Answer(from, &outcomes[i])
	}
	local := r.dispatch()
	r.mu.Unlock()
	if local {
		r.writer.Wake()
	}
}

// Wait returns the outcome. Any number of goroutines may call it.
func (c *Call) Wait() (protocol.Receipt, error) {
	if err := c.await(c.queued.Done()); err != nil {
		c.giveUp(err)
	}
	return c.queued.Result()
}

// await waits for event until the call's context or deadline ends.
func (c *Call) await(event <-chan struct{}) error {
	select {
	case <-event: // the usual case for a leader, which then needs no timer
		return nil
	default:
	}
	timer := time.NewTimer(time.Until(c.deadline))
	defer timer.Stop()
	select {
	case <-event:
		return nil
	case <-c.ctx.Done():
		return c.ctx.Err()
	case <-timer.C:
		return context.DeadlineExceeded
	}
}

func (c *Call) giveUp(why error) {
	r := c.router
	r.mu.Lock()
	out := c.queued.Out()
	r.mu.Unlock()
	if out && errors.Is(why, context.DeadlineExceeded) {
		select {
		case <-c.queued.Done():
			return
		case <-time.After(replyGrace):
		}
	}
	err := r.ExplainWait(why)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queue.GiveUp(&c.queued, err)
}

// ExplainWait turns a context's error into hostd's, and adds to a timeout who
// is to blame.
func (r *Router) ExplainWait(err error) *protocol.Error {
	if !errors.Is(err, context.DeadlineExceeded) {
		return protocol.AsError(err)
	}
	blame := r.writer.Blame()
	switch route := r.currentRoute(); {
	case blame != "":
	case route == nil:
		blame = "the members were electing a leader"
	case route.peer != nil:
		blame = fmt.Sprintf("waiting for the leader, %s", system.Describe(route.peer.Hub().PID))
	default:
		blame = "the commit was under way"
	}
	return protocol.Errorf(protocol.Timeout, "the deadline passed while %s", blame)
}

// drain waits until every caller has an outcome, or for limit.
func (r *Router) drain(limit time.Duration) {
	timeout := time.After(limit)
	for {
		r.mu.Lock()
		waiting, shrunk := r.queue.Waiting(), r.queue.Shrunk()
		r.mu.Unlock()
		if !waiting {
			return
		}
		select {
		case <-shrunk:
		case <-timeout:
			return
		}
	}
}

// failQueued ends all calls, for a member that cannot commit them.
func (r *Router) failQueued(why *protocol.Error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queue.GiveUpAll(why)
}

// confirmLast lets the receipts of a closed member's last requests go.
func (r *Router) confirmLast() {
	r.mu.Lock()
	sender, seq, version := r.queue.Confirmed()
	r.mu.Unlock()
	if version != 0 {
		r.dir.Confirm(rundir.Confirmation{Sender: sender, Seq: seq, Version: version})
	}
}

// onlyAbandonedWork reports whether a direct commit is under way that no caller waits for.
func (r *Router) onlyAbandonedWork() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.queue.OutDirect() > 0 && !r.queue.Waiting()
}
