package coord

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"sync"

	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wait"
	"github.com/hostd/hostd/internal/wire"
	"github.com/hostd/hostd/ipcbus"
)

const (
	channelTopic = "channel:"
	// maxUnread bounds the bytes that wait for one listener.
	maxUnread = 8 << 20
	// A listener knows the last message of at least this many recent senders.
	rememberedSenders = 1024
)

// envelope is a message on the bus. Seq counts its sender's messages, so that
// one sent again after a failover is heard once.
type envelope struct {
	Seq   int64  `msgpack:"seq"`
	Value []byte `msgpack:"value"`
}

func checkChannel(name string) error { return protocol.CheckText("channel", name, protocol.MaxName) }

// Message converts to hostd.Message.
type Message struct {
	Channel string
	From    string
	Value   json.RawMessage
}

// Channels sends and receives a member's messages.
type Channels struct {
	member *member.Member
	// published has the count of the member's messages. A Publish takes it out
	// while it sends, which keeps them in order; unlike a mutex, the wait for it
	// can end with a context. Whoever has it may use awaitedTerm.
	published chan int64
	// awaitedTerm is the last term in which a message waited for its audience.
	awaitedTerm int64
}

// NewChannels returns a member's channels.
func NewChannels(m *member.Member) *Channels {
	c := &Channels{member: m, published: make(chan int64, 1)}
	c.published <- 0
	return c
}

// Publish sends a user's JSON value to the other members that listen.
func (c *Channels) Publish(ctx context.Context, channel string, value any) error {
	text, err := protocol.Marshal(value)
	if len(text) > protocol.MaxMessage {
		return protocol.Errorf(protocol.Invalid, "the message has %d bytes, past the limit of 1 MiB", len(text))
	}
	if err = cmp.Or(checkChannel(channel), err); err == nil {
		text, err = protocol.CheckValue(text)
	}
	if err != nil {
		return err
	}
	ctx, cancel := wait.Bounded(ctx)
	defer cancel()
	select {
	case last := <-c.published:
		defer func() { c.published <- last + 1 }()
		return protocol.Typed(c.broadcast(ctx, channelTopic+channel, wire.Append(nil, &envelope{last + 1, text})))
	case <-ctx.Done():
		return protocol.AsError(ctx.Err())
	}
}

// Listen returns once the hub knows of the listener. Messages that arrived
// before the stream's end are delivered before its error.
func (c *Channels) Listen(ctx context.Context, channel string) (iter.Seq2[Message, error], error) {
	if err := checkChannel(channel); err != nil {
		return nil, err
	}
	ctx, end := context.WithCancelCause(ctx)
	in := &inbox{channel: channel, end: end, unread: wait.NewBuffer(maxUnread, Message.size), seen: map[string]int64{}}
	unsubscribe := c.member.Bus().Subscribe(channelTopic+channel, in.receive)
	audience, err := joinAudience(ctx, c.member)
	if err == nil {
		if err = c.member.Go(func(life context.Context) {
			defer unsubscribe()
			defer context.AfterFunc(life, func() { end(protocol.Closed()) })()
			audience.keep(ctx)
		}); err != nil {
			audience.leave()
		}
	}
	if err != nil {
		unsubscribe()
		end(err)
		return nil, protocol.AsError(err)
	}
	return func(yield func(Message, error) bool) {
		defer end(nil)
		for {
			ended := context.Cause(ctx)
			if message, ok := in.unread.Take(); ok {
				if !yield(message, nil) {
					return
				}
				continue
			}
			if ended != nil {
				yield(Message{}, protocol.EndOf(ctx))
				return
			}
			select {
			case <-in.unread.Ready():
			case <-ctx.Done():
			}
		}
	}, nil
}

// inbox keeps one listener's unread messages.
type inbox struct {
	channel string
	end     context.CancelCauseFunc
	unread  *wait.Buffer[Message]

	mu sync.Mutex // guards the fields below
	// full is final, so that no message is delivered after one that was missed.
	full bool
	// seen has each sender's last Seq. When it is large it becomes seenBefore.
	seen, seenBefore map[string]int64
}

func (m Message) size() int {
	const overhead = 96
	return overhead + len(m.Value)
}

func (in *inbox) receive(sent ipcbus.Message) {
	e, err := wire.Decode[envelope](sent.Body)
	if err != nil || !json.Valid(e.Value) {
		return
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.full || e.Seq <= max(in.seen[sent.From], in.seenBefore[sent.From]) {
		return
	}
	if in.seen[sent.From] = e.Seq; len(in.seen) == rememberedSenders {
		in.seen, in.seenBefore = map[string]int64{}, in.seen
	}
	if in.full = !in.unread.Add(Message{in.channel, sent.From, e.Value}); in.full {
		in.end(protocol.Errorf(protocol.Failed, "the listener on channel %q fell 8 MiB behind, and has missed messages", in.channel))
	}
}
