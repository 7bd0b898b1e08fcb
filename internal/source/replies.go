package source

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/source/demand"
	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/internal/wire"
	"github.com/hostd/hostd/ipcbus"
	"github.com/hostd/hostd/leader"
)

// Each is followed by the collection's name. Owners subscribe to the first, and
// members with demand to the second. Both subscribe before they first speak on
// a route, so whichever comes later is heard by the other.
const (
	demandTopic = "demand:"
	supplyTopic = "supply:"
)

const (
	// absentPoll is how often the owner looks whether an absent member's process is gone.
	absentPoll = 10 * time.Millisecond
	// replyBytes is the size from which a reply's answers go on in another message.
	replyBytes = 256 << 10
)

// demandMessage is what a member tells the owner.
type demandMessage struct {
	Update demand.Update `msgpack:"update"`
	PID    int           `msgpack:"pid"`
}

// onEachRoute calls use for each of the member's routes to the bus, until ctx ends.
func onEachRoute(ctx context.Context, m *member.Member, use func(*leader.Route)) {
	for ctx.Err() == nil {
		route, err := m.Bus().Route(ctx)
		if errors.Is(err, protocol.ErrClosed) {
			return
		} else if err != nil { // as during a long pause
			continue
		}
		if route.Err() == nil {
			use(route)
		}
		select {
		case <-route.Ended():
		case <-ctx.Done():
		}
	}
}

// talk hears the members' demand and answers it, until the term ends.
func (o *owner) talk() {
	bus := o.member.Bus()
	defer bus.Subscribe(ipcbus.TopicLeft, func(m ipcbus.Message) { o.step(func() { o.miss(m.From) }) })()
	defer bus.Subscribe(demandTopic+o.collection, o.hear)()
	defer bus.Subscribe(reportTopic+o.collection, o.report)()
	onEachRoute(o.ctx, o.member, func(route *leader.Route) {
		o.step(func() {
			for id := range o.pids {
				o.miss(id)
			}
		})
		for _, to := range []string{"", o.member.ID()} { // a broadcast passes its sender by
			o.send(route, to, demand.Reply{Term: o.term, Resend: true})
		}
		for {
			var poll <-chan time.Time
			if o.dropAbsent() {
				poll = time.After(absentPoll)
			}
			o.reply(route)
			select {
			case <-o.news:
			case <-poll:
			case <-route.Ended():
				return
			case <-o.ctx.Done():
				return
			}
		}
	})
}

func (o *owner) hear(sent ipcbus.Message) {
	if message, err := wire.Decode[demandMessage](sent.Body); err == nil {
		o.step(func() {
			o.pids[sent.From] = message.PID
			delete(o.absent, sent.From)
			o.table.Apply(sent.From, message.Update)
		})
	}
}

// miss gives a member that is off the bus time to come back with its demand:
// it may only be on its way to a new leader.
func (o *owner) miss(id string) {
	if _, wants := o.pids[id]; wants {
		o.absent[id] = time.Now().Add(member.RejoinWait)
	}
}

// dropAbsent drops the demand of those who will not be back, and reports whether others still may.
func (o *owner) dropAbsent() bool {
	o.mu.Lock()
	awaited := len(o.absent) > 0
	o.mu.Unlock()
	if !awaited {
		return false
	}
	o.step(func() {
		for id, deadline := range o.absent {
			if time.Now().After(deadline) || system.Gone(o.pids[id]) {
				delete(o.absent, id)
				delete(o.pids, id)
				o.table.Drop(id)
			}
		}
	})
	select {
	case <-o.news: // that of this step; the caller replies next in any case
	default:
	}
	return true
}

func (o *owner) reply(route *leader.Route) {
	o.mu.Lock()
	replies, feed := o.table.Replies(), o.feed
	o.mu.Unlock()
	if len(replies) == 0 {
		return
	}
	// Rows that a reset has taken away must not be called loaded.
	current := feed != nil && feed.current()
	o.mu.Lock()
	o.table.DropOutdated(replies) // the reset may be the feed's own
	o.mu.Unlock()
	for to, reply := range replies {
		if !current {
			reply.Answers = slices.DeleteFunc(reply.Answers, func(a demand.Answer) bool { return a.Err == nil })
		}
		size, start := 0, 0
		for i, answer := range reply.Answers {
			if size > replyBytes {
				o.send(route, to, demand.Reply{Term: o.term, Answers: reply.Answers[start:i]})
				size, start = 0, i
				_ = route.Sync(o.ctx)
			}
			size += len(answer.ID) + len(answer.Value)
		}
		reply.Answers = reply.Answers[start:]
		o.send(route, to, reply)
	}
	_ = route.Sync(o.ctx) // so that a silent leader is noticed, and answers gather meanwhile
}

func (o *owner) send(route *leader.Route, to string, reply demand.Reply) {
	// If this fails the route is ending, and on the next the members ask again.
	_ = route.Send(ipcbus.Message{Topic: supplyTopic + o.collection, To: to, Body: wire.Append(nil, &reply)})
}
