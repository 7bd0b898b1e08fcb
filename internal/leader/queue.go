package leader

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"time"

	"github.com/hostd/hostd/internal/protocol"
)

// A member has at most this much in flight; further requests wait for room.
const (
	maxCalls     = 4096
	maxCallBytes = 16 << 20
)

// way is where a request was handed in: to the hub or the member's own writer,
// under a term, which is 0 for a direct commit.
type way struct {
	hub  bool
	term int64
}

// Call is a request that was sent, or waits to be.
type Call struct {
	member   *Member
	ctx      context.Context // the call outlives Send
	id       string
	deadline time.Time
	size     int

	// The member's mutex guards these.
	request *protocol.Request
	out     bool // handed in, and not answered
	// outcome is set when done is closed. That can be before the answer, if the caller gave up.
	outcome *protocol.Outcome
	done    chan struct{}
	// firstSent and after are what a resend must carry.
	firstSent, after int64
}

// queue keeps a member's requests in order across routes. It does no I/O, and
// the member's mutex guards it.
type queue struct {
	// calls has consecutive seqs, and begins with the oldest that is not over.
	calls []*Call
	bytes int
	// next indexes the first call that is yet to be handed in.
	next int
	// out counts the calls that are out, all on the same way.
	out int
	way way

	sender, seq int64
	// version is one that the database is known to have reached.
	version int64
	// shrunk is closed, if anyone waits, when a call is over.
	shrunk chan struct{}
}

func (q *queue) init() { q.sender = newSender() }

func newSender() int64 {
	var random [8]byte
	_, _ = rand.Read(random[:]) // it never fails
	return int64(binary.BigEndian.Uint64(random[:])>>1) | 1
}

func (q *queue) full() bool { return len(q.calls) >= maxCalls || q.bytes >= maxCallBytes }

// whenShrunk returns a channel that is closed when the next call is over.
func (q *queue) whenShrunk() <-chan struct{} {
	if q.shrunk == nil {
		q.shrunk = make(chan struct{})
	}
	return q.shrunk
}

// add gives the call its place in the member's order, and its id if it has none.
func (q *queue) add(c *Call) {
	r := c.request
	r.Sender, r.Seq, r.Confirmed = q.sender, q.seq+1, q.seq-int64(len(q.calls))
	if !r.Chosen {
		r.ID = protocol.GeneratedID(r.Sender, r.Seq)
	}
	c.id = r.ID
	q.seq++
	q.calls = append(q.calls, c)
	q.bytes += c.size
}

// peek returns the next call to hand in, or nil.
func (q *queue) peek() *Call {
	for ; q.next < len(q.calls); q.next++ {
		if c := q.calls[q.next]; c.outcome == nil {
			return c
		}
	}
	return nil
}

// handIn marks the peeked call as out. It refuses while earlier calls are out
// on another way, where they could be overtaken.
func (q *queue) handIn(w way, now time.Time) bool {
	if q.out > 0 && q.way != w {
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
	c.out, q.way = true, w
	q.out++
	q.next++
	return true
}

// answer records an outcome that came by way w.
func (q *queue) answer(w way, outcome *protocol.Outcome) {
	i := outcome.Seq - (q.seq - int64(len(q.calls))) - 1
	if w != q.way || i < 0 || i >= int64(len(q.calls)) || !q.calls[i].out {
		return
	}
	q.calls[i].out = false
	q.out--
	q.version = max(q.version, outcome.Version)
	q.finish(q.calls[i], outcome)
}

// finish gives the caller an outcome, unless it has one.
func (q *queue) finish(c *Call, outcome *protocol.Outcome) {
	if c.outcome == nil {
		// Later requests would confirm this one, and its receipt could be
		// pruned before the caller settles it. So they get another sender.
		if outcome.Err != nil && outcome.Err.Kind == protocol.UnknownOutcome && c.request.Sender == q.sender {
			q.sender = newSender()
		}
		c.outcome = outcome
		close(c.done)
	}
	q.trim()
}

// recall takes back the calls that are out on a way that has ended, to be
// handed in again, and reports whether there were any.
func (q *queue) recall(w way) bool {
	if q.out == 0 || q.way != w {
		return false
	}
	for _, c := range q.calls {
		c.out = false
	}
	q.out, q.next = 0, 0
	q.trim()
	return true
}

func (q *queue) trim() {
	for len(q.calls) > 0 && q.calls[0].outcome != nil && !q.calls[0].out {
		q.bytes -= q.calls[0].size
		q.calls[0] = nil
		q.calls = q.calls[1:]
		q.next = max(q.next-1, 0)
	}
	if q.shrunk != nil {
		close(q.shrunk)
		q.shrunk = nil
	}
}
