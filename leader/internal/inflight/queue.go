// Package inflight keeps a member's requests in order across routes, and decides
// what is sent again after a failover. It does no I/O and reads no clock.
//
// Three rules give exactly-once and order, together with the writer's receipts:
//
//   - Requests are out at one destination at a time. One that must go elsewhere
//     waits until all earlier ones are answered or recalled, or it could overtake them.
//   - A request that goes out again says when it first went, and at which
//     version, so that the writer can find what became of it.
//   - Each request confirms the outcomes that its member has seen, which lets
//     their receipts go. An unknown outcome is never confirmed.
package inflight

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wait"
)

// A member has at most this much in flight; further requests wait for room.
const (
	maxCalls     = 4096
	maxCallBytes = 16 << 20
)

// Destination is where a request is committed: by the hub of a term, or by the
// member's own writer under a term, which is 0 for a direct commit.
type Destination struct {
	Hub  bool
	Term int64
}

// Call is a request from the moment it is queued until its outcome. Its methods
// need the queue's lock, unless they say otherwise.
type Call struct {
	ctx      context.Context // the caller's; only its error is read
	deadline time.Time
	size     int
	id       string
	request  *protocol.Request

	out bool // dispatched, and not answered
	// outcome is set when done is closed. That can be before the answer, if the caller gave up.
	outcome *protocol.Outcome
	done    chan struct{}
	// firstSent and after are what a resend must carry.
	firstSent, after int64
}

// NewCall returns a call that is not dispatched once ctx has ended or the deadline passed.
func NewCall(ctx context.Context, deadline time.Time, request *protocol.Request) Call {
	request.Deadline = deadline.UnixNano()
	return Call{ctx: ctx, deadline: deadline, size: request.Size(), request: request, done: make(chan struct{})}
}

// Refused returns a call that failed before it was queued.
func Refused(why *protocol.Error) Call {
	c := Call{done: make(chan struct{}), outcome: &protocol.Outcome{Err: why}}
	close(c.done)
	return c
}

// Request is the request as it was last dispatched, or is yet to be.
func (c *Call) Request() *protocol.Request { return c.request }

// Out reports whether an answer may be on its way.
func (c *Call) Out() bool { return c.out }

// Done is closed when the call has its outcome. It needs no lock.
func (c *Call) Done() <-chan struct{} { return c.done }

// Result is what the caller gets once Done is closed. It needs no lock.
func (c *Call) Result() (protocol.Receipt, error) { return c.outcome.Receipt(c.id) }

// Queue is a member's calls. Its owner guards it with a mutex.
type Queue struct {
	newSender func() int64

	// calls has consecutive seqs, and begins with the oldest that is not over.
	calls []*Call
	bytes int
	// next indexes the first call that is yet to be dispatched.
	next int
	// out counts the calls that are out, all at the same destination.
	out         int
	destination Destination

	sender, seq int64
	// version is one that the database is known to have reached.
	version int64
	// lastCommit is the version of the sender's last commit, or 0.
	lastCommit int64
	shrunk     wait.Cond
}

// NewQueue returns an empty queue. newSender gives a positive number that no
// other member, and no earlier call of it, has used.
func NewQueue(newSender func() int64) *Queue {
	return &Queue{newSender: newSender, sender: newSender()}
}

// Full reports whether a new call must wait for room.
func (q *Queue) Full() bool { return len(q.calls) >= maxCalls || q.bytes >= maxCallBytes }

// Waiting reports whether any caller lacks its outcome.
func (q *Queue) Waiting() bool {
	return slices.ContainsFunc(q.calls, func(c *Call) bool { return c.outcome == nil })
}

// Shrunk returns a channel that is closed when Full or Waiting may have changed to false.
func (q *Queue) Shrunk() <-chan struct{} { return q.shrunk.Changed() }

// OutAtHub counts the calls that wait for a leader in another member.
func (q *Queue) OutAtHub() int {
	if !q.destination.Hub {
		return 0
	}
	return q.out
}

// OutDirect counts the calls that the member's own writer has, outside any term.
func (q *Queue) OutDirect() int {
	if q.destination != (Destination{}) {
		return 0
	}
	return q.out
}

// SawVersion notes a version that the database has reached. The later it is,
// the less of the log the writer searches for a resend.
func (q *Queue) SawVersion(version int64) { q.version = max(q.version, version) }

// Add gives the call its place in the member's order, and its id if it has none.
func (q *Queue) Add(c *Call) {
	r := c.request
	r.Sender, r.Confirmed, _ = q.Confirmed()
	r.Seq = q.seq + 1
	if !r.Chosen {
		r.ID = protocol.GeneratedID(r.Sender, r.Seq)
	}
	c.id = r.ID
	q.seq++
	q.calls = append(q.calls, c)
	q.bytes += c.size
}

// Confirmed returns what a next request would confirm, and the version of the
// sender's last commit, which is 0 if it made none.
func (q *Queue) Confirmed() (sender, seq, version int64) {
	return q.sender, q.seq - int64(len(q.calls)), q.lastCommit
}

// Peek returns the next call to dispatch, or nil. It ends those on the way whose
// callers no longer want them.
func (q *Queue) Peek(now time.Time) *Call {
	for q.next < len(q.calls) {
		switch c := q.calls[q.next]; {
		case c.outcome != nil:
			q.next++
		case c.ctx.Err() != nil || now.After(c.deadline):
			q.GiveUp(c, protocol.AsError(cmp.Or(c.ctx.Err(), context.DeadlineExceeded)))
		default:
			return c
		}
	}
	return nil
}

// Dispatch marks the call that Peek returned as out, and the owner must then send
// its Request. It refuses while earlier calls are out at another destination.
func (q *Queue) Dispatch(to Destination, now time.Time) bool {
	if q.out > 0 && q.destination != to {
		return false
	}
	c := q.calls[q.next]
	if c.firstSent == 0 {
		c.firstSent, c.after = now.UnixNano(), q.version
	} else {
		resend := *c.request // a writer may still be reading the original
		resend.FirstSent, resend.After = c.firstSent, c.after
		c.request = &resend
	}
	c.out, q.destination = true, to
	q.out++
	q.next++
	return true
}

// Answer records an outcome. One from a destination that was given up on is
// ignored: its request is out again, and will be answered again.
func (q *Queue) Answer(from Destination, outcome *protocol.Outcome) {
	i := outcome.Seq - (q.seq - int64(len(q.calls))) - 1
	if from != q.destination || i < 0 || i >= int64(len(q.calls)) || !q.calls[i].out {
		return
	}
	q.calls[i].out = false
	q.out--
	q.SawVersion(outcome.Version)
	q.finish(q.calls[i], outcome)
}

// GiveUp ends a call without an answer, unless it has ended. If it ever went
// out, its outcome is unknown; and while it is out it keeps its place.
func (q *Queue) GiveUp(c *Call, why *protocol.Error) {
	if c.firstSent != 0 {
		why = protocol.Unknown(c.id, why)
	}
	q.finish(c, &protocol.Outcome{Err: why})
}

// GiveUpAll is GiveUp for every call.
func (q *Queue) GiveUpAll(why *protocol.Error) {
	for _, c := range slices.Clone(q.calls) {
		q.GiveUp(c, why)
	}
}

func (q *Queue) finish(c *Call, outcome *protocol.Outcome) {
	if c.outcome == nil {
		// Later requests would confirm this one, and its receipt could be
		// pruned before the caller settles it. So they get another sender.
		if outcome.Err != nil && outcome.Err.Kind == protocol.UnknownOutcome && c.request.Sender == q.sender {
			q.sender, q.lastCommit = q.newSender(), 0
		}
		if c.request.Sender == q.sender && !outcome.Duplicate {
			q.lastCommit = max(q.lastCommit, outcome.Version)
		}
		c.outcome = outcome
		close(c.done)
	}
	q.trim()
}

// Recall takes back the calls that are out at a destination that has ended, to be
// dispatched again, and reports whether there were any.
func (q *Queue) Recall(from Destination) bool {
	if q.out == 0 || q.destination != from {
		return false
	}
	for _, c := range q.calls {
		c.out = false
	}
	q.out, q.next = 0, 0
	q.trim()
	return true
}

func (q *Queue) trim() {
	for len(q.calls) > 0 && q.calls[0].outcome != nil && !q.calls[0].out {
		q.bytes -= q.calls[0].size
		q.calls[0] = nil
		q.calls = q.calls[1:]
		q.next = max(q.next-1, 0)
	}
	q.shrunk.Notify()
}
