package hostd

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"sync"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wait"
	"github.com/hostd/hostd/internal/wire"
	"github.com/hostd/hostd/ipcbus"
)

const (
	channelTopic = "channel:"
	maxMessage   = 1 << 20
	// maxUnread bounds the bytes that wait for one listener.
	maxUnread = 8 << 20
	// A listener knows the last message of at least this many recent senders.
	rememberedSenders = 1024
)

// Message is what a listener hears.
type Message struct {
	Channel string `json:"channel"`
	// From is the id of the member that published it.
	From  string          `json:"from"`
	Value json.RawMessage `json:"value"`
}

// envelope is a message on the bus. Seq counts its sender's messages, so that
// one sent again after a failover is heard once.
type envelope struct {
	Seq   int64  `msgpack:"seq"`
	Value []byte `msgpack:"value"`
}

func checkChannel(name string) error { return protocol.CheckText("channel", name, protocol.MaxName) }

// Publish sends a JSON value of up to 1 MiB to the other members that listen
// on a channel. Nothing is stored, and it is no error if nobody listens. After
// a timeout or a cancellation the message may still arrive.
func (db *DB) Publish(ctx context.Context, channel string, value any) error {
	text, err := protocol.Marshal(value)
	if len(text) > maxMessage {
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
	case last := <-db.published:
		defer func() { db.published <- last + 1 }()
		return protocol.Typed(db.member.Broadcast(ctx, channelTopic+channel, wire.Append(nil, &envelope{last + 1, text})))
	case <-ctx.Done():
		return protocol.AsError(ctx.Err())
	}
}

// Listen streams what other members publish on a channel once it has returned,
// each sender's messages in order, also across a failover. The stream can be
// read once. It ends with an error when ctx ends, the DB is closed, or 8 MiB of
// messages are unread.
//
// A member opened ReadOnly or OneShot hears nothing while no other leads.
func (db *DB) Listen(ctx context.Context, channel string) (iter.Seq2[Message, error], error) {
	if err := checkChannel(channel); err != nil {
		return nil, err
	}
	ctx, end := context.WithCancelCause(ctx)
	in := &inbox{channel: channel, end: end, arrived: make(chan struct{}, 1), seen: map[string]int64{}}
	unsubscribe := db.member.Subscribe(channelTopic+channel, in.receive)
	seat, err := db.member.TakeSeat(ctx)
	if err == nil {
		if err = db.spawn(func(life context.Context) {
			defer unsubscribe()
			defer context.AfterFunc(life, func() { end(protocol.Closed()) })()
			seat.Keep(ctx)
		}); err != nil {
			seat.Leave()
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
			if message, ok := in.next(); ok {
				if !yield(message, nil) {
					return
				}
				continue
			}
			if ended != nil {
				yield(Message{}, endOf(ctx))
				return
			}
			select {
			case <-in.arrived:
			case <-ctx.Done():
			}
		}
	}, nil
}

// endOf is the error of a stream whose context has ended: hostd's own cause, if it gave one.
func endOf(ctx context.Context) error {
	if cause, ok := context.Cause(ctx).(*Error); ok { //nolint:errorlint // a caller's cause may wrap anything
		return cause
	}
	return protocol.AsError(ctx.Err())
}

// inbox holds one listener's unread messages.
type inbox struct {
	channel string
	end     context.CancelCauseFunc
	arrived chan struct{}

	mu     sync.Mutex // guards the fields below
	unread []Message
	bytes  int
	full   bool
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
	message := Message{in.channel, sent.From, e.Value}
	if in.bytes += message.size(); in.bytes > maxUnread {
		in.full = true
		in.end(protocol.Errorf(protocol.Failed, "the listener on channel %q fell 8 MiB behind, and has missed messages", in.channel))
		return
	}
	in.unread = append(in.unread, message)
	wake(in.arrived)
}

func (in *inbox) next() (message Message, ok bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.unread) == 0 {
		return Message{}, false
	}
	message, in.unread[0] = in.unread[0], Message{}
	in.unread, in.bytes = in.unread[1:], in.bytes-message.size()
	return message, true
}

func wake(waiter chan<- struct{}) {
	select {
	case waiter <- struct{}{}:
	default:
	}
}
