package hostd

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hostd/hostd/internal/demand"
	"github.com/hostd/hostd/internal/leader"
	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/internal/wire"
	"github.com/hostd/hostd/ipcbus"
)

// Each is followed by the collection's name. Owners subscribe to the first, and
// members with demand to the second. Both subscribe before they first speak on
// a link, so whichever comes later is heard by the other.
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

// needBus fails for a member that cannot use sockets.
func (db *DB) needBus(ctx context.Context) error {
	link, err := db.member.Link(ctx)
	if err != nil || link.Leaderless() {
		return err
	}
	return link.Err()
}

// onEachLink calls use for each of the member's links to the bus, until ctx ends.
func (db *DB) onEachLink(ctx context.Context, use func(leader.Link)) {
	for ctx.Err() == nil {
		link, err := db.member.Link(ctx)
		if errors.Is(err, ErrClosed) {
			return
		} else if err != nil { // as during a long pause
			continue
		}
		if link.Err() == nil {
			use(link)
		}
		select {
		case <-link.Ended():
		case <-ctx.Done():
		}
	}
}

// talk hears the members' demand and answers it, until the term ends.
func (o *owner) talk() {
	member := o.db.member
	defer member.Subscribe(ipcbus.TopicLeft, func(m ipcbus.Message) { o.step(func() { o.miss(m.From) }) })()
	defer member.Subscribe(demandTopic+o.collection, o.hear)()
	defer member.Subscribe(reportTopic+o.collection, o.report)()
	o.db.onEachLink(o.ctx, func(link leader.Link) {
		o.step(func() {
			for id := range o.holders {
				o.miss(id)
			}
		})
		for _, to := range []string{"", member.ID} { // a broadcast passes its sender by
			o.send(link, to, demand.Reply{Term: o.term, Resend: true})
		}
		for {
			var poll <-chan time.Time
			if o.dropAbsent() {
				poll = time.After(absentPoll)
			}
			o.reply(link)
			select {
			case <-o.news:
			case <-poll:
			case <-link.Ended():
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
			o.holders[sent.From] = message.PID
			delete(o.absent, sent.From)
			o.table.Apply(sent.From, message.Update)
		})
	}
}

// miss gives a member that is off the bus time to come back with its demand:
// it may only be on its way to a new leader.
func (o *owner) miss(id string) {
	if _, holds := o.holders[id]; holds {
		o.absent[id] = time.Now().Add(rejoinWait)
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
			if time.Now().After(deadline) || system.Gone(o.holders[id]) {
				delete(o.absent, id)
				delete(o.holders, id)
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

func (o *owner) reply(link leader.Link) {
	o.mu.Lock()
	replies, feed := o.table.Replies(), o.feed
	o.mu.Unlock()
	if len(replies) == 0 {
		return
	}
	// Rows that a reset has taken away must not be called loaded.
	current := feed != nil && feed.current()
	for to, reply := range replies {
		if !current {
			reply.Answers = slices.DeleteFunc(reply.Answers, func(a demand.Answer) bool { return a.Err == nil })
		}
		size, start := 0, 0
		for i, answer := range reply.Answers {
			if size > replyBytes {
				o.send(link, to, demand.Reply{Term: o.term, Answers: reply.Answers[start:i]})
				size, start = 0, i
				_ = link.Sync(o.ctx)
			}
			size += len(answer.ID) + len(answer.Value)
		}
		reply.Answers = reply.Answers[start:]
		o.send(link, to, reply)
	}
	_ = link.Sync(o.ctx) // so that a silent leader is noticed, and answers gather meanwhile
}

func (o *owner) send(link leader.Link, to string, reply demand.Reply) {
	// If this fails the link is ending, and on the next the members ask again.
	_ = link.Send(ipcbus.Message{Topic: supplyTopic + o.collection, To: to, Body: wire.Append(nil, &reply)})
}
