package leader

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wait"
	"github.com/hostd/hostd/ipcbus"
	"github.com/hostd/hostd/leader/internal/election"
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

// Route is a member's place among the others for one term of the leadership.
// It has a hub, a peer, or a reason to have neither.
type Route struct {
	router *Router
	term   int64
	made   time.Time

	// The leader's.
	hub  *ipcbus.Hub
	lock *lockmgr.Lock

	// A follower's.
	peer    *ipcbus.Peer
	strikes int
	// timed says that the leader's silence is being timed. The router's mutex guards it.
	timed bool

	// A direct member's. leaderless says that all commits are direct, and so
	// write the marker.
	whyDirect  error
	leaderless bool

	ended chan struct{}
	end   func()
}

func (r *Router) newRoute(term int64) *Route {
	route := &Route{router: r, term: term, made: time.Now(), ended: make(chan struct{})}
	route.end = sync.OnceFunc(func() { close(route.ended) })
	return route
}

// Route returns the member's route, once it has one.
func (r *Router) Route(ctx context.Context) (*Route, error) {
	var timeout <-chan time.Time
	for {
		r.mu.Lock()
		route, changed, closed := r.route, r.routeChanged.Changed(), r.closed
		r.mu.Unlock()
		if closed {
			return nil, protocol.Closed()
		}
		if route != nil && !route.over() {
			return route, nil
		}
		if timeout == nil {
			timeout = time.After(time.Until(wait.Deadline(ctx)))
			r.start()
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, r.ExplainWait(ctx.Err())
		case <-timeout:
			return nil, r.ExplainWait(context.DeadlineExceeded)
		}
	}
}

// currentRoute is nil between routes.
func (r *Router) currentRoute() *Route {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.route
}

// LeaderCan reports whether the member follows a leader that has a capability.
func (r *Router) LeaderCan(capability string) bool {
	route := r.currentRoute()
	return route != nil && route.peer != nil && slices.Contains(route.peer.Hub().Capabilities, capability)
}

// Mode is how the member commits on this route.
func (rt *Route) Mode() Mode {
	switch {
	case rt.hub != nil:
		return Leader
	case rt.peer != nil:
		return Follower
	}
	return Direct
}

// Term is the term of the leadership when the route was made.
func (rt *Route) Term() int64 { return rt.term }

// Ended is closed when the member gives the route up. Messages sent on it just
// before may have been lost.
func (rt *Route) Ended() <-chan struct{} { return rt.ended }

func (rt *Route) over() bool {
	select {
	case <-rt.ended:
		return true
	default:
		return false
	}
}

// Leaderless reports whether the member is direct only because it does not
// stand and nobody leads.
func (rt *Route) Leaderless() bool { return errors.Is(rt.whyDirect, election.ErrNoLeader) }

// Err is nil on the bus, and otherwise says why the member is not on it.
func (rt *Route) Err() error {
	if rt.whyDirect != nil {
		return protocol.Coded(protocol.Failed, protocol.CodeNoBus, "this member is not on the bus: %w", rt.whyDirect)
	}
	return nil
}

// Current looks at the database, and reports whether the route is still the
// right one. If not, it has ended.
func (rt *Route) Current(ctx context.Context) (bool, error) {
	_, current, err := rt.verify(ctx)
	return current, err
}

func (rt *Route) verify(ctx context.Context) (stored adapter.Term, current bool, err error) {
	if stored, err = rt.router.readState(ctx); err == nil && rt.superseded(stored) {
		rt.end()
	}
	return stored, !rt.over(), err
}

// superseded reports whether a later term is stored, or the hub's socket was deleted.
func (rt *Route) superseded(stored adapter.Term) bool {
	return stored.Number > rt.term || rt.hub != nil && !rt.hub.Reachable()
}

// node is nil on the direct route, and for a nil route.
func (rt *Route) node() ipcbus.Node {
	switch {
	case rt == nil || rt.whyDirect != nil:
		return nil
	case rt.hub != nil:
		return rt.hub
	}
	return rt.peer
}
