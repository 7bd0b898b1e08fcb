package leader

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wait"
	"github.com/hostd/hostd/ipcbus"
)

// topics are a member's subscriptions, which outlive its routes.
type topics struct {
	mu       sync.Mutex // guards handlers; each list is replaced, never changed
	handlers map[string][]*func(ipcbus.Message)
}

func (t *topics) any() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.handlers) > 0
}

func (t *topics) deliver(message ipcbus.Message) {
	t.mu.Lock()
	handlers := t.handlers[message.Topic]
	t.mu.Unlock()
	for _, handle := range handlers {
		(*handle)(message)
	}
}

func (t *topics) resubscribe(node ipcbus.Node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for topic := range t.handlers {
		if node != nil {
			_ = node.Subscribe(topic) // if the connection is lost, the next one subscribes
		}
	}
}

// edit changes a topic's handlers, and tells node if the topic comes or goes.
func (t *topics) edit(topic string, node ipcbus.Node, change func([]*func(ipcbus.Message)) []*func(ipcbus.Message)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.handlers == nil {
		t.handlers = map[string][]*func(ipcbus.Message){}
	}
	before := t.handlers[topic]
	t.handlers[topic] = change(slices.Clone(before))
	if len(t.handlers[topic]) == 0 {
		delete(t.handlers, topic)
		if node != nil {
			_ = node.Unsubscribe(topic)
		}
	} else if len(before) == 0 && node != nil {
		_ = node.Subscribe(topic)
	}
}

// Subscribe passes handle the topic's broadcasts, and the messages on it that
// are addressed to this member, on this route and all later ones. handle must
// not block. It may still be running when unsubscribe returns.
func (m *Member) Subscribe(topic string, handle func(ipcbus.Message)) (unsubscribe func()) {
	type handlers = []*func(ipcbus.Message)
	m.mu.Lock()
	r := m.route
	m.topics.edit(topic, r.node(), func(all handlers) handlers { return append(all, &handle) })
	m.mu.Unlock()
	m.start()
	m.catchUp(r)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.topics.edit(topic, m.route.node(), func(all handlers) handlers {
			return slices.DeleteFunc(all, func(h *func(ipcbus.Message)) bool { return h == &handle })
		})
	}
}

// Link is a member's place among the others for one term of the leadership.
type Link struct {
	member *Member
	route  *route
}

// Link returns the member's present link, once it has joined.
func (m *Member) Link(ctx context.Context) (Link, error) {
	r, err := m.awaitRoute(ctx)
	return Link{m, r}, err
}

// Mode is how the member commits on this link.
func (l Link) Mode() Mode { return l.route.mode() }

// Term is the term of the leadership when the link was made.
func (l Link) Term() int64 { return l.route.term }

// Ended is closed when the member gives the link up. Messages sent on it just
// before may have been lost.
func (l Link) Ended() <-chan struct{} { return l.route.ended }

// Leaderless reports whether the member is direct only because it does not
// stand and nobody leads.
func (l Link) Leaderless() bool { return errors.Is(l.route.whyDirect, errNoLeader) }

// Err is nil on the bus, and otherwise says why the member is not on it.
func (l Link) Err() error {
	if why := l.route.whyDirect; why != nil {
		return protocol.Coded(protocol.Failed, protocol.CodeNoBus, "this member is not on the bus: %w", why)
	}
	return nil
}

// Send hands a message to the bus. ipcbus.ErrClosed means that the link is ending.
func (l Link) Send(message ipcbus.Message) error {
	if err := l.Err(); err != nil {
		return err
	}
	return l.route.node().Send(message)
}

// Sync returns once the hub has dealt with all that was sent on the link. A
// leader that stays silent meanwhile is deposed, which gives ipcbus.ErrClosed.
func (l Link) Sync(ctx context.Context) error {
	return l.ask(ctx, func(ctx context.Context) error { return l.route.node().Sync(ctx) })
}

// Nodes lists the members on the bus, the leader first. It fails as Sync does.
func (l Link) Nodes(ctx context.Context) (nodes []ipcbus.Info, err error) {
	err = l.ask(ctx, func(ctx context.Context) (err error) {
		nodes, err = l.route.node().Nodes(ctx)
		return err
	})
	return nodes, err
}

func (l Link) ask(ctx context.Context, question func(context.Context) error) error {
	if err := l.Err(); err != nil {
		return err
	}
	m := l.member
	m.mu.Lock()
	m.awaited++
	l.route.watch(m)
	m.mu.Unlock()
	defer func() {
		m.mu.Lock()
		m.awaited--
		m.mu.Unlock()
	}()
	ctx, cancel := wait.Bounded(ctx)
	defer cancel()
	err := question(ctx)
	if errors.Is(err, ipcbus.ErrClosed) {
		select { // so that the caller's next Link is a new one
		case <-l.route.ended:
		case <-ctx.Done():
		}
	}
	if err != nil && ctx.Err() != nil {
		return m.explainWait(ctx.Err())
	}
	return err
}
