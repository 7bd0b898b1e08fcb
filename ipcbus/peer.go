package ipcbus

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/hostd/hostd/internal/wire"
)

// Peer is a node connected to a hub.
type Peer struct {
	conn *conn
	hub  Info
	done chan struct{}

	mu sync.Mutex // guards pending, and keeps it in the order of sending
	// pending has a channel for each request that the hub has yet to answer. Answers
	// carry no id and come in order, so an abandoned request keeps its place, and
	// its channel has room for the answer.
	pending []chan []byte
}

// Dial connects to the hub at path and shakes hands, or gives up when ctx
// ends. A stopped hub accepts connections, so give ctx a deadline.
func Dial(ctx context.Context, path string, config Config) (*Peer, error) {
	socket, err := dial(ctx, path)
	if err != nil {
		return nil, err
	}
	c := newConn(socket, peerBacklog)
	p := &Peer{conn: c, done: make(chan struct{})}
	stop := context.AfterFunc(ctx, c.close)
	err = p.handshake(path, config)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		c.close()
		return nil, fmt.Errorf("dial %s: %w", path, err)
	}
	go p.readLoop(config.Handle)
	return p, nil
}

func (p *Peer) handshake(path string, config Config) error {
	if config.Self.ID == "" {
		return errors.New("a peer needs an id")
	}
	config.Self.PID = os.Getpid()
	pid, err := p.conn.socket.authenticate(path)
	if err != nil {
		return err
	}
	if err := p.conn.sendHello(config); err != nil {
		return err
	}
	p.hub, err = p.conn.receiveHello(config)
	p.hub.PID = pid
	return err
}

func (p *Peer) readLoop(handle func(Message)) {
	defer close(p.done)
	defer p.conn.close()
	for {
		f, err := p.conn.receive(maxFrame)
		if err != nil {
			return
		}
		switch f.Kind {
		case kindMessage:
			if handle != nil {
				handle(f.message())
			}
		case kindSync, kindNodes:
			p.mu.Lock()
			if len(p.pending) > 0 {
				p.pending[0] <- f.Body
				p.pending = p.pending[1:]
			}
			p.mu.Unlock()
		}
	}
}

// Hub describes the node at the other end.
func (p *Peer) Hub() Info { return p.hub }

// Done is closed when the connection has ended and Handle has returned for good.
func (p *Peer) Done() <-chan struct{} { return p.done }

// Progress is a count that changes whenever the hub shows that it runs, even
// in the middle of a long message.
func (p *Peer) Progress() uint64 { return p.conn.progress.Load() }

// Send implements Node.
func (p *Peer) Send(m Message) error { return p.send(m, now) }

// Post is Send for a message that others may soon follow: it is written from
// another goroutine, together with them.
func (p *Peer) Post(m Message) error { return p.send(m, later) }

func (p *Peer) send(m Message, when urgency) error {
	f, err := frameOf(m)
	if err != nil {
		return err
	}
	return p.conn.send(f.encode(), when)
}

// Subscribe implements Node.
func (p *Peer) Subscribe(topic string) error {
	return p.conn.send((&frame{Kind: kindSubscribe, Topic: topic}).encode(), now)
}

// Unsubscribe implements Node.
func (p *Peer) Unsubscribe(topic string) error {
	return p.conn.send((&frame{Kind: kindUnsubscribe, Topic: topic}).encode(), now)
}

// Sync implements Node.
func (p *Peer) Sync(ctx context.Context) error {
	_, err := p.request(ctx, kindSync)
	return err
}

// Nodes implements Node.
func (p *Peer) Nodes(ctx context.Context) ([]Info, error) {
	body, err := p.request(ctx, kindNodes)
	if err != nil {
		return nil, err
	}
	nodes, err := wire.Decode[[]Info](body)
	if err != nil {
		return nil, err
	}
	return *nodes, nil
}

func (p *Peer) request(ctx context.Context, kind string) ([]byte, error) {
	answer := make(chan []byte, 1)
	p.mu.Lock()
	p.pending = append(p.pending, answer)
	err := p.conn.send((&frame{Kind: kind}).encode(), now)
	p.mu.Unlock()
	if err != nil {
		return nil, err
	}
	select {
	case body := <-answer:
		return body, nil
	case <-p.done:
		return nil, ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Close implements Node.
func (p *Peer) Close() error {
	p.conn.drainAndClose()
	<-p.done
	return nil
}
