package leader

import (
	"context"
	"errors"
	"slices"

	"github.com/hostd/hostd/internal/wait"
	"github.com/hostd/hostd/ipcbus"
)

// Subscribe passes handle the topic's broadcasts, and the messages on it that
// are addressed to this member, on this route and all later ones. handle must
// not block. It may still be running when unsubscribe returns.
func (r *Router) Subscribe(topic string, handle func(ipcbus.Message)) (unsubscribe func()) {
	r.mu.Lock() // so that either this or enter tells the hub
	route := r.route
	r.topics.edit(topic, route.node(), func(all handlers) handlers { return append(all, &handle) })
	r.mu.Unlock()
	r.start()
	r.catchUp(route)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.topics.edit(topic, r.route.node(), func(all handlers) handlers {
			return slices.DeleteFunc(all, func(h *func(ipcbus.Message)) bool { return h == &handle })
		})
	}
}

// SubscribeCommits has the leader announce its commits to this member's Log.
func (r *Router) SubscribeCommits() (unsubscribe func()) { return r.Subscribe(topicCommits, nil) }

// Hint broadcasts an empty message if the member is on the bus just now. It
// never waits to join, so those who listen must also poll.
func (r *Router) Hint(topic string) {
	if node := r.currentRoute().node(); node != nil {
		_ = node.Send(ipcbus.Message{Topic: topic})
	}
}

// BusRoute is Route for a caller that needs the bus. It fails unless the member
// is on it, or will be as soon as someone leads.
func (r *Router) BusRoute(ctx context.Context) (*Route, error) {
	route, err := r.Route(ctx)
	if err == nil && !route.Leaderless() {
		err = route.Err()
	}
	return route, err
}

// Send hands a message to the bus. ipcbus.ErrClosed means that the route is ending.
func (rt *Route) Send(message ipcbus.Message) error {
	if err := rt.Err(); err != nil {
		return err
	}
	return rt.node().Send(message)
}

// Sync returns once the hub has dealt with all that was sent on the route. A
// leader that stays silent meanwhile is deposed, which gives ipcbus.ErrClosed.
func (rt *Route) Sync(ctx context.Context) error {
	return rt.ask(ctx, func(ctx context.Context) error { return rt.node().Sync(ctx) })
}

// nodes lists the members on the bus, the leader first. It fails as Sync does.
func (rt *Route) nodes(ctx context.Context) (nodes []ipcbus.Info, err error) {
	err = rt.ask(ctx, func(ctx context.Context) (err error) {
		nodes, err = rt.node().Nodes(ctx)
		return err
	})
	return nodes, err
}

// ask waits for the hub's answer to a question, with the watchdog awake.
func (rt *Route) ask(ctx context.Context, question func(context.Context) error) error {
	if err := rt.Err(); err != nil {
		return err
	}
	r := rt.router
	r.mu.Lock()
	r.questions++
	rt.timeSilence()
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		r.questions--
		r.mu.Unlock()
	}()
	ctx, cancel := wait.Bounded(ctx)
	defer cancel()
	err := question(ctx)
	if errors.Is(err, ipcbus.ErrClosed) {
		select { // so that the caller's next route is a new one
		case <-rt.ended:
		case <-ctx.Done():
		}
	}
	if err != nil && ctx.Err() != nil {
		return r.ExplainWait(ctx.Err())
	}
	return err
}
