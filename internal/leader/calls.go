package leader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/internal/wait"
	"github.com/hostd/hostd/internal/wire"
	"github.com/hostd/hostd/internal/writer"
	"github.com/hostd/hostd/ipcbus"
)

// replyGrace is how long past its deadline a caller waits for the writer to
// say that nothing was written, which is worth more than an unknown outcome.
const replyGrace = 250 * time.Millisecond

// Commit sends a request and waits for its outcome.
func (m *Member) Commit(ctx context.Context, r *protocol.Request) (protocol.Receipt, error) {
	return m.send(ctx, r, m.Writer.CommitInline).Wait()
}

// Send queues a request behind those sent before, and waits only for room in
// the queue. ctx governs the whole call.
func (m *Member) Send(ctx context.Context, r *protocol.Request) *Call {
	return m.send(ctx, r, m.Writer.Wake)
}

// Refused returns a call that failed before it was sent.
func Refused(err error) *Call {
	c := &Call{done: make(chan struct{}), outcome: &protocol.Outcome{Err: protocol.AsError(err)}}
	close(c.done)
	return c
}

func (m *Member) send(ctx context.Context, r *protocol.Request, commitLocally func()) *Call {
	if m.config.Stance == Reading {
		return Refused(protocol.Errorf(protocol.Invalid, "the database was opened read-only"))
	}
	if err := cmp.Or(ctx.Err(), m.Writer.CheckNotNested(ctx)); err != nil {
		return Refused(err)
	}
	c := &Call{member: m, ctx: ctx, deadline: wait.Deadline(ctx), request: r, size: r.Size(), done: make(chan struct{})}
	r.Deadline = c.deadline.UnixNano()
	m.mu.Lock()
	for !m.closed && m.queue.full() {
		shrunk := m.queue.whenShrunk()
		m.mu.Unlock()
		if err := c.await(shrunk); err != nil {
			return Refused(m.explainWait(err))
		}
		m.mu.Lock()
	}
	if m.closed {
		m.mu.Unlock()
		return Refused(protocol.Closed())
	}
	m.queue.add(c)
	joined := m.route != nil
	local := m.pump()
	m.mu.Unlock()
	if local {
		commitLocally()
	} else if !joined {
		m.start()
	}
	return c
}

// pump hands in all the calls that can go now, and reports whether any went
// to the member's own writer. It is called with m.mu held.
func (m *Member) pump() (local bool) {
	r := m.route
	if r == nil {
		return false
	}
	for c := m.queue.peek(); c != nil; c = m.queue.peek() {
		now := time.Now()
		if err := c.ctx.Err(); err != nil || now.After(c.deadline) {
			m.queue.finish(c, c.givenUp(protocol.AsError(cmp.Or(err, context.DeadlineExceeded))))
			continue
		}
		w := m.wayFor(r, c.request)
		if !m.queue.handIn(w, now) {
			break
		}
		if !w.hub {
			m.Writer.Enqueue(writer.Job{Request: c.request, Term: w.term})
			local = true
			continue
		}
		send := r.peer.Send
		if m.queue.out > 1 {
			send = r.peer.Post
		}
		// If this fails the connection is ending, and the call will be recalled.
		_ = send(ipcbus.Message{Topic: topicRequest, To: r.peer.Hub().ID, Body: wire.Append(make([]byte, 0, 192+c.size), c.request)})
		r.watch(m)
	}
	return local
}

func (m *Member) wayFor(r *route, request *protocol.Request) way {
	switch {
	case r.hub != nil:
		return way{term: r.term}
	case r.peer != nil && adapter.CommittableBy(request, r.peer.Hub().Capabilities) && (m.config.Hook == nil || !request.HasSQL()):
		return way{hub: true, term: r.term}
	}
	return way{}
}

// answered hands outcomes to their callers, and sends what waited behind them.
func (m *Member) answered(w way, outcomes []protocol.Outcome) {
	m.mu.Lock()
	for i := range outcomes {
		m.queue.answer(w, &outcomes[i])
	}
	local := m.pump()
	m.mu.Unlock()
	if local {
		m.Writer.Wake()
	}
}

// ID is the request's id, or "" if it was refused before it got one.
func (c *Call) ID() string { return c.id }

// Wait returns the outcome. Any number of goroutines may call it.
func (c *Call) Wait() (protocol.Receipt, error) {
	if err := c.await(c.done); err != nil {
		c.giveUp(err)
	}
	return c.outcome.Receipt(c.id)
}

// await waits for event until the call's context or deadline ends.
func (c *Call) await(event <-chan struct{}) error {
	select {
	case <-event:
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
	m := c.member
	m.mu.Lock()
	out := c.out
	m.mu.Unlock()
	if out && errors.Is(why, context.DeadlineExceeded) {
		select {
		case <-c.done:
			return
		case <-time.After(replyGrace):
		}
	}
	err := m.explainWait(why)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.queue.finish(c, c.givenUp(err))
}

// givenUp is the outcome of a call that ends without an answer.
func (c *Call) givenUp(why *protocol.Error) *protocol.Outcome {
	if c.firstSent != 0 {
		why = protocol.Unknown(c.id, why)
	}
	return &protocol.Outcome{Err: why}
}

// explainWait adds to a timeout who held things up.
func (m *Member) explainWait(err error) *protocol.Error {
	if !errors.Is(err, context.DeadlineExceeded) {
		return protocol.AsError(err)
	}
	blame := m.Writer.Blame()
	m.mu.Lock()
	r := m.route
	m.mu.Unlock()
	switch {
	case blame != "":
	case r == nil:
		blame = "the members were electing a leader"
	case r.peer != nil:
		blame = fmt.Sprintf("waiting for the leader, %s", system.Describe(r.peer.Hub().PID))
	default:
		blame = "the commit was under way"
	}
	return protocol.Errorf(protocol.Timeout, "the deadline passed while %s", blame)
}

// drain waits until every caller has an outcome, or for limit.
func (m *Member) drain(limit time.Duration) {
	timeout := time.After(limit)
	for {
		m.mu.Lock()
		waiting := slices.ContainsFunc(m.queue.calls, func(c *Call) bool { return c.outcome == nil })
		shrunk := m.queue.whenShrunk()
		m.mu.Unlock()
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

// failQueued ends all calls, for a member that has no way to commit them.
func (m *Member) failQueued(why *protocol.Error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range slices.Clone(m.queue.calls) {
		m.queue.finish(c, c.givenUp(why))
	}
}
