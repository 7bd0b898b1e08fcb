package ipcbus

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hostd/hostd/internal/wire"
)

const (
	handshakeTimeout = 10 * time.Second
	acceptRetry      = 50 * time.Millisecond
	maxTopics        = 1 << 16
)

// Hub is the node that the others connect to.
type Hub struct {
	path     string
	listener listener
	config   Config
	running  sync.WaitGroup

	mu          sync.RWMutex // guards the fields below, and each seat's topics and leaving
	closed      bool
	conns       map[*conn]struct{}
	seats       map[string]*seat
	subscribers map[string]map[*seat]struct{}
	self        *seat
}

// A seat is a node's place at the hub. The hub's own has no conn.
type seat struct {
	info   Info
	conn   *conn
	topics map[string]struct{}
	// leaving is set while the peer's departure is announced; left is closed after.
	leaving bool
	left    chan struct{}
}

// Listen binds the socket at path, which may be of any length, replacing what
// is there: the caller must know that the path is its to take, say by a lock.
// Peers that dial wait until Start.
func Listen(path string, config Config) (*Hub, error) {
	listener, err := listen(path)
	if err != nil {
		return nil, err
	}
	config.Self.PID = os.Getpid()
	self := &seat{info: config.Self, topics: map[string]struct{}{}}
	return &Hub{
		path: path, listener: listener, config: config, self: self,
		conns:       map[*conn]struct{}{},
		seats:       map[string]*seat{config.Self.ID: self},
		subscribers: map[string]map[*seat]struct{}{},
	}, nil
}

// Start begins to admit peers, and returns at once.
func (h *Hub) Start() {
	h.running.Go(func() {
		for {
			socket, err := h.listener.accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil { // out of descriptors, for now
				time.Sleep(acceptRetry)
				continue
			}
			h.running.Go(func() { h.serve(newConn(socket, hubBacklog)) })
		}
	})
}

// Reachable reports whether the path still leads to the hub's socket.
func (h *Hub) Reachable() bool { return h.listener.reachable() }

func (h *Hub) serve(c *conn) {
	defer c.close()
	h.mu.Lock()
	closed := h.closed
	h.conns[c] = struct{}{}
	h.mu.Unlock()
	defer func() {
		h.mu.Lock()
		delete(h.conns, c)
		h.mu.Unlock()
	}()
	if closed {
		return
	}
	s := h.admit(c)
	if s == nil {
		return
	}
	defer h.dismiss(s)
	h.route(&frame{Topic: TopicJoined, From: s.info.ID, Body: []byte(s.info.Name), PID: s.info.PID})
	for {
		f, err := c.receive(maxFrame)
		if err != nil || h.obey(s, f) != nil {
			return
		}
	}
}

func (h *Hub) admit(c *conn) *seat {
	_ = c.socket.SetReadDeadline(time.Now().Add(handshakeTimeout))
	pid, err := c.socket.authenticate(h.path)
	if err != nil {
		return nil
	}
	info, err := c.receiveHello(h.config)
	if errors.Is(err, ErrRefused) {
		_ = c.sendHello(h.config) // from which the peer learns why
	}
	if err != nil || info.ID == "" || info.ID == h.self.info.ID {
		return nil
	}
	_ = c.socket.SetReadDeadline(time.Time{})
	info.PID = pid
	s := &seat{info: info, conn: c, topics: map[string]struct{}{}, left: make(chan struct{})}
	for {
		h.mu.Lock()
		old := h.seats[info.ID]
		if old == nil {
			h.seats[info.ID] = s
			_ = c.sendHello(h.config) // under the lock, so that it is the first frame
			h.mu.Unlock()
			return s
		}
		h.mu.Unlock()
		// Messages of the earlier connection must not follow those of this one.
		old.conn.close()
		<-old.left
	}
}

func (h *Hub) dismiss(s *seat) {
	h.mu.Lock()
	for topic := range s.topics {
		h.unsubscribeLocked(s, topic)
	}
	s.leaving = true
	closed := h.closed
	h.mu.Unlock()
	if !closed {
		h.route(&frame{Topic: TopicLeft, From: s.info.ID, Body: []byte(s.info.Name)})
	}
	h.mu.Lock()
	delete(h.seats, s.info.ID)
	h.mu.Unlock()
	close(s.left)
}

func (h *Hub) obey(s *seat, f *frame) error {
	switch f.Kind {
	case kindMessage:
		f.From = s.info.ID
		h.route(f)
	case kindSubscribe:
		return h.subscribe(s, f.Topic)
	case kindUnsubscribe:
		h.unsubscribe(s, f.Topic)
	case kindSync:
		return s.conn.send((&frame{Kind: kindSync}).encode(), now)
	case kindNodes:
		nodes := h.nodes()
		return s.conn.send((&frame{Kind: kindNodes, Body: wire.Append(nil, &nodes)}).encode(), now)
	}
	return nil
}

// route delivers a message. A peer that cannot take it is that peer's loss.
func (h *Hub) route(f *frame) {
	var data []byte
	var own bool
	deliver := func(s *seat) {
		if s == h.self {
			own = true
			return
		}
		if data == nil {
			data = f.encode()
		}
		when := now
		if f.Hint {
			when = hint
		}
		_ = s.conn.send(data, when)
	}
	h.mu.RLock()
	if f.To == "" {
		for s := range h.subscribers[f.Topic] {
			if s.info.ID != f.From {
				deliver(s)
			}
		}
	} else if s := h.seats[f.To]; s != nil {
		deliver(s)
	}
	h.mu.RUnlock()
	if own && h.config.Handle != nil {
		h.config.Handle(f.message())
	}
}

// Send implements Node.
func (h *Hub) Send(m Message) error {
	f, err := frameOf(m)
	if err = cmp.Or(err, h.Sync(context.Background())); err != nil {
		return err
	}
	f.From = h.self.info.ID
	h.route(f)
	return nil
}

// Wanted reports whether any node has subscribed to the topic.
func (h *Hub) Wanted(topic string) bool {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return len(h.subscribers[topic]) > 0
}

// Subscribe implements Node.
func (h *Hub) Subscribe(topic string) error { return h.subscribe(h.self, topic) }

// Unsubscribe implements Node.
func (h *Hub) Unsubscribe(topic string) error {
	h.unsubscribe(h.self, topic)
	return nil
}

func (h *Hub) subscribe(s *seat, topic string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(s.topics) >= maxTopics {
		return errors.New("a node can subscribe to at most 65,536 topics")
	}
	if h.subscribers[topic] == nil {
		h.subscribers[topic] = map[*seat]struct{}{}
	}
	s.topics[topic], h.subscribers[topic][s] = struct{}{}, struct{}{}
	return nil
}

func (h *Hub) unsubscribe(s *seat, topic string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.unsubscribeLocked(s, topic)
}

func (h *Hub) unsubscribeLocked(s *seat, topic string) {
	delete(s.topics, topic)
	if delete(h.subscribers[topic], s); len(h.subscribers[topic]) == 0 {
		delete(h.subscribers, topic)
	}
}

// Sync implements Node.
func (h *Hub) Sync(context.Context) error {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if h.closed {
		return ErrClosed
	}
	return nil
}

// Nodes implements Node.
func (h *Hub) Nodes(ctx context.Context) ([]Info, error) {
	if err := h.Sync(ctx); err != nil {
		return nil, err
	}
	return h.nodes(), nil
}

func (h *Hub) nodes() []Info {
	h.mu.RLock()
	defer h.mu.RUnlock()
	nodes := []Info{h.self.info}
	for _, s := range h.seats {
		if s != h.self && !s.leaving {
			nodes = append(nodes, s.info)
		}
	}
	slices.SortFunc(nodes[1:], func(a, b Info) int { return cmp.Or(cmp.Compare(a.PID, b.PID), cmp.Compare(a.ID, b.ID)) })
	return nodes
}

// Close implements Node. It drops all peers and removes the socket.
func (h *Hub) Close() error {
	h.mu.Lock()
	if h.closed {
		h.mu.Unlock()
		return nil
	}
	h.closed = true
	err := h.listener.close()
	for c := range h.conns {
		h.running.Go(c.drainAndClose)
	}
	h.mu.Unlock()
	h.running.Wait()
	return err
}
