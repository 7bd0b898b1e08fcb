package coord

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/internal/wait"
	"github.com/hostd/hostd/ipcbus"
)

const (
	rejoinPoll = 50 * time.Millisecond
	// maxNews bounds the joins and leaves that wait for a slow loop. Past it,
	// members that came and went meanwhile are missed.
	maxNews = 256
)

// EventKind says what an Event is about.
type EventKind string

// The kinds of event.
const (
	Joined        EventKind = "joined"
	Left          EventKind = "left"
	LeaderChanged EventKind = "leader"
)

// Event is a change in who is on the bus.
type Event struct {
	Kind   EventKind
	Member *member.Peer
	Leader *member.Leader
}

// Presence streams who is on the bus, and then the changes. The hub's
// announcements only say when to look, and who came and went in between: its
// list of members decides.
func Presence(ctx context.Context, m *member.Member) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		ctx, end := context.WithCancelCause(ctx)
		defer end(nil)
		defer context.AfterFunc(m.Life(), func() { end(protocol.Closed()) })()
		news := wait.NewBuffer(maxNews, func(ipcbus.Message) int { return 1 })
		for _, topic := range []string{ipcbus.TopicJoined, ipcbus.TopicLeft} {
			defer m.Bus().Subscribe(topic, func(message ipcbus.Message) { news.Add(message) })()
		}
		r := roster{term: -1, present: map[string]member.Peer{}, awaited: map[string]time.Time{}}
		for ctx.Err() == nil {
			heard := news.TakeAll()
			group, ended, err := groupOnBus(ctx, m)
			if ctx.Err() != nil || errors.Is(err, protocol.ErrTimeout) { // as during a long pause
				continue
			} else if err != nil {
				yield(Event{}, err)
				return
			}
			for _, event := range r.update(heard, group, time.Now()) {
				if !yield(event, nil) {
					return
				}
			}
			var poll <-chan time.Time
			if len(r.awaited) > 0 {
				poll = time.After(rejoinPoll)
			}
			select {
			case <-news.Ready():
			case <-ended:
			case <-poll:
			case <-ctx.Done():
			}
		}
		yield(Event{}, protocol.EndOf(ctx))
	}
}

// groupOnBus also returns a channel that is closed when the member's route ends.
func groupOnBus(ctx context.Context, m *member.Member) (member.Group, <-chan struct{}, error) {
	route, err := m.Bus().BusRoute(ctx)
	if err != nil {
		return member.Group{}, nil, err
	}
	group, err := m.Group(ctx)
	return group, route.Ended(), err
}

// roster is who a stream of events has said is present.
type roster struct {
	term    int64 // of the leadership; 0 with no leader
	present map[string]member.Peer
	// awaited has, for those not seen since a failover, when to give up on them.
	awaited map[string]time.Time
}

// update returns the events that lead to a group, by way of the announcements heard before it.
func (r *roster) update(heard []ipcbus.Message, group member.Group, now time.Time) (events []Event) {
	join := func(m member.Peer) {
		if _, known := r.present[m.ID]; !known {
			events = append(events, Event{Kind: Joined, Member: &m})
		}
		r.present[m.ID] = m
		delete(r.awaited, m.ID)
	}
	leave := func(id string) {
		if m, known := r.present[id]; known {
			events = append(events, Event{Kind: Left, Member: &m})
		}
		delete(r.present, id)
		delete(r.awaited, id)
	}
	var term int64
	if group.Leader != nil {
		term = group.Leader.Term
	}
	failover := term != r.term
	if r.term = term; failover {
		heard = nil // those who left the old hub may only have moved
		for id := range r.present {
			r.awaited[id] = now.Add(member.RejoinWait)
		}
	}
	listed := map[string]member.Peer{}
	for _, m := range group.Peers {
		listed[m.ID] = m
	}
	for _, message := range heard {
		if message.Topic == ipcbus.TopicLeft {
			leave(message.From)
		} else if _, known := r.present[message.From]; !known {
			join(member.Peer{ID: message.From, Name: string(message.Body), PID: message.PID, Roles: append([]string{}, listed[message.From].Roles...)})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(r.present)) {
		if _, there := listed[id]; !there && (now.After(r.awaited[id]) || system.Gone(r.present[id].PID)) {
			leave(id)
		}
	}
	for _, m := range group.Peers {
		join(m)
	}
	if failover {
		events = append(events, Event{Kind: LeaderChanged, Leader: group.Leader})
	}
	return events
}
