package leader

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/internal/wait"
	"github.com/hostd/hostd/ipcbus"
	"github.com/hostd/hostd/lockmgr"
)

// Mode is how a member's commits reach the file.
type Mode string

// The modes.
const (
	Leader   Mode = "leader"
	Follower Mode = "follower"
	Direct   Mode = "direct"
)

// route is a member's place in one term. It has a hub, a peer, or a reason to
// have neither.
type route struct {
	term int64
	made time.Time

	hub  *ipcbus.Hub
	lock *lockmgr.Lock

	peer    *ipcbus.Peer
	strikes int
	// watched says that the leader's silence is being timed. The member's mutex guards it.
	watched bool

	whyDirect error
	// leaderless says that all commits are direct, and so write the marker.
	leaderless bool

	ended chan struct{}
	end   func()
}

func newRoute(term int64) *route {
	r := &route{term: term, made: time.Now(), ended: make(chan struct{})}
	r.end = sync.OnceFunc(func() { close(r.ended) })
	return r
}

func (r *route) mode() Mode {
	switch {
	case r.hub != nil:
		return Leader
	case r.peer != nil:
		return Follower
	}
	return Direct
}

// node is nil on the direct route.
func (r *route) node() ipcbus.Node {
	switch {
	case r == nil || r.whyDirect != nil:
		return nil
	case r.hub != nil:
		return r.hub
	}
	return r.peer
}

// watch has the leader's silence timed. It is called with m.mu held.
func (r *route) watch(m *Member) {
	if !r.watched && r.peer != nil {
		r.watched = true
		signal(m.alert)
	}
}

// run owns the member's route until ctx ends.
func (m *Member) run(ctx context.Context) {
	lookout := newLookout(m)
	defer lookout.close()
	var s search
	for {
		r := m.join(ctx, s)
		if r == nil {
			return
		}
		m.enter(r)
		s = search{}
		if judged := m.stay(ctx, r, lookout); judged != keepWaiting {
			m.config.Logger.Warn("the leader is silent", "term", r.term, "pid", r.peer.Hub().PID)
			s.giveUpOn(r.term, judged)
		}
		m.leave(r)
	}
}

func (m *Member) enter(r *route) {
	m.mu.Lock()
	m.route = r
	m.topics.resubscribe(r.node())
	m.signalRoute()
	local := m.pump()
	m.mu.Unlock()
	if r.hub != nil {
		r.hub.Start()
	}
	if local {
		m.Writer.Wake()
	}
	if r.hub != nil {
		m.Dir.Mark() // for those who wait on a stopped leader, or are direct
	}
	m.catchUp(r)
	m.config.Logger.Debug("joined", "mode", r.mode(), "term", r.term, "direct because", r.whyDirect)
}

// stay returns when the route should be left, with the verdict on a silent leader.
func (m *Member) stay(ctx context.Context, r *route, lookout *lookout) verdict {
	var lost <-chan struct{}
	if r.peer != nil {
		lost = r.peer.Done()
	}
	watchdog := watchdog{member: m, route: r}
	defer watchdog.rest()
	for {
		polled := false
		select {
		case <-ctx.Done():
			return keepWaiting
		case <-lost:
			return keepWaiting
		case <-r.ended:
			return keepWaiting
		case <-m.alert:
			watchdog.wake()
			continue
		case <-watchdog.ticks():
			if judged := watchdog.tick(); judged != keepWaiting {
				return judged
			}
			continue
		case <-m.nudge:
			lookout.adjust(r)
		case <-lookout.marks():
		case <-lookout.poll.C:
			polled = true
			lookout.adjust(r)
		}
		stored, err := m.survey(ctx)
		if m.outdated(r, stored, err, polled) {
			return keepWaiting
		}
	}
}

func (m *Member) outdated(r *route, stored adapter.Term, surveyErr error, polled bool) bool {
	switch {
	case surveyErr != nil:
		return r.whyDirect == nil && m.File.Check() != nil
	case stored.Number > r.term:
		return true
	case r.hub != nil:
		return !r.hub.Reachable()
	}
	// What kept a standing member off the bus may have passed, unless it is a rule.
	return polled && time.Since(r.made) >= slowPoll && r.whyDirect != nil && m.config.Stance == Standing && !m.config.NoBus && !system.Forbidden(r.whyDirect)
}

// survey reads the leader's term, and tells the feed how far the log reaches.
func (m *Member) survey(ctx context.Context) (stored adapter.Term, err error) {
	var version int64
	if err = m.File.Check(); err != nil {
		m.feed.end(err)
		m.File.Retire()
		return stored, err
	}
	err = m.File.Read(ctx, func(c *adapter.Conn) (err error) {
		if stored, err = c.Term(adapter.LeaderRole); err == nil {
			version, err = c.Version()
		}
		return err
	})
	if err == nil {
		m.feed.advance(version, nil)
		m.mu.Lock()
		m.queue.version = max(m.queue.version, version)
		m.mu.Unlock()
	}
	return stored, err
}

// leave ends the route, and takes back the requests that it left unanswered.
func (m *Member) leave(r *route) {
	r.end()
	if r.hub != nil {
		m.Writer.Withdraw(r.term) // the batch under way is still answered over the route
	}
	m.mu.Lock()
	m.route = nil
	m.signalRoute()
	m.mu.Unlock()
	m.dismantle(r)
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.whyDirect == nil && m.queue.recall(way{r.peer != nil, r.term}) && r.peer != nil {
		m.unsettled = r.term
	}
}

func (m *Member) dismantle(r *route) {
	var err error
	if r.peer != nil {
		err = r.peer.Close()
	}
	if r.hub != nil {
		err = r.hub.Close()
		m.Writer.Withdraw(r.term)
	}
	if r.lock != nil {
		err = errors.Join(err, m.Dir.Locks.Remove(m.lockName(r.term)), r.lock.Unlock())
	}
	if err != nil {
		m.config.Logger.Warn("leaving a term", "term", r.term, "error", err)
	}
}

// signalRoute is called with m.mu held.
func (m *Member) signalRoute() {
	close(m.changed)
	m.changed = make(chan struct{})
}

// awaitRoute returns the member's route once it has one.
func (m *Member) awaitRoute(ctx context.Context) (*route, error) {
	var timeout <-chan time.Time
	for {
		m.mu.Lock()
		r, changed, closed := m.route, m.changed, m.closed
		m.mu.Unlock()
		if closed {
			return nil, protocol.Closed()
		}
		if r != nil && !r.over() {
			return r, nil
		}
		if timeout == nil {
			timeout = time.After(time.Until(wait.Deadline(ctx)))
			m.start()
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, m.explainWait(ctx.Err())
		case <-timeout:
			return nil, m.explainWait(context.DeadlineExceeded)
		}
	}
}

func (r *route) over() bool {
	select {
	case <-r.ended:
		return true
	default:
		return false
	}
}
