package hostd

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/ipcbus"
)

// PresenceKind is the type of PresenceEvent.Kind.
type PresenceKind string

// The kinds of event.
const (
	MemberJoined  PresenceKind = "joined"
	MemberLeft    PresenceKind = "left"
	LeaderChanged PresenceKind = "leader"
)

// PresenceEvent is a change in who is on the bus.
type PresenceEvent struct {
	Kind PresenceKind `json:"event"`
	// Member is the one that joined or left.
	Member *Member `json:"member,omitempty"`
	// Leader is the new leader, or nil when none is left.
	Leader *LeaderInfo `json:"leader,omitempty"`
}

const (
	// rejoinWait is how long after a failover a member whose process lives counts as present.
	rejoinWait = 2 * time.Second
	rejoinPoll = 50 * time.Millisecond
	// maxNews bounds the joins and leaves that wait for a slow loop. Past it,
	// members that came and went meanwhile are missed.
	maxNews = 256
)

// Presence streams a MemberJoined for each member on the bus, this one too,
// then a LeaderChanged, and from then on the changes. A member that rejoins
// after a failover has not left. The last pair has the error that ended it.
func (db *DB) Presence(ctx context.Context) iter.Seq2[PresenceEvent, error] {
	return func(yield func(PresenceEvent, error) bool) {
		ctx, end := context.WithCancelCause(ctx)
		defer end(nil)
		defer context.AfterFunc(db.life, func() { end(protocol.Closed()) })()
		news, arrived := make(chan ipcbus.Message, maxNews), make(chan struct{}, 1)
		for _, topic := range []string{ipcbus.TopicJoined, ipcbus.TopicLeft} {
			defer db.member.Subscribe(topic, func(message ipcbus.Message) {
				select {
				case news <- message:
				default:
				}
				wake(arrived)
			})()
		}
		r := roster{term: -1, present: map[string]Member{}, awaited: map[string]time.Time{}}
		for ctx.Err() == nil {
			heard := make([]ipcbus.Message, len(news))
			for i := range heard {
				heard[i] = <-news
			}
			status, ended, err := db.statusOnBus(ctx)
			if ctx.Err() != nil || errors.Is(err, ErrTimeout) { // as during a long pause
				continue
			} else if err != nil {
				yield(PresenceEvent{}, err)
				return
			}
			for _, event := range r.update(heard, status, time.Now()) {
				if !yield(event, nil) {
					return
				}
			}
			var poll <-chan time.Time
			if len(r.awaited) > 0 {
				poll = time.After(rejoinPoll)
			}
			select {
			case <-arrived:
			case <-ended:
			case <-poll:
			case <-ctx.Done():
			}
		}
		yield(PresenceEvent{}, endOf(ctx))
	}
}

// statusOnBus also returns a channel that is closed when the member's link ends.
func (db *DB) statusOnBus(ctx context.Context) (Status, <-chan struct{}, error) {
	link, err := db.member.Link(ctx)
	if err == nil && !link.Leaderless() {
		err = link.Err()
	}
	if err != nil {
		return Status{}, nil, err
	}
	status, err := db.status(ctx)
	return status, link.Ended(), err
}

// roster is who a stream of events has said is present.
type roster struct {
	term    int64 // of the leadership; 0 with no leader
	present map[string]Member
	// awaited has, for those not seen since a failover, when to give up on them.
	awaited map[string]time.Time
}

// update returns the events that lead to a status, by way of the announcements heard before it.
func (r *roster) update(heard []ipcbus.Message, status Status, now time.Time) (events []PresenceEvent) {
	join := func(m Member) {
		if _, known := r.present[m.ID]; !known {
			events = append(events, PresenceEvent{Kind: MemberJoined, Member: &m})
		}
		r.present[m.ID] = m
		delete(r.awaited, m.ID)
	}
	leave := func(id string) {
		if m, known := r.present[id]; known {
			events = append(events, PresenceEvent{Kind: MemberLeft, Member: &m})
		}
		delete(r.present, id)
		delete(r.awaited, id)
	}
	var term int64
	if status.Leader != nil {
		term = status.Leader.Term
	}
	failover := term != r.term
	if r.term = term; failover {
		heard = nil // those who left the old hub may only have moved
		for id := range r.present {
			r.awaited[id] = now.Add(rejoinWait)
		}
	}
	listed := map[string]Member{}
	for _, m := range status.Members {
		listed[m.ID] = m
	}
	for _, message := range heard {
		if message.Topic == ipcbus.TopicLeft {
			leave(message.From)
		} else if _, known := r.present[message.From]; !known {
			join(Member{message.From, string(message.Body), message.PID, append([]string{}, listed[message.From].Roles...)})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(r.present)) {
		if _, there := listed[id]; !there && (now.After(r.awaited[id]) || system.Gone(r.present[id].PID)) {
			leave(id)
		}
	}
	for _, m := range status.Members {
		join(m)
	}
	if failover {
		events = append(events, PresenceEvent{Kind: LeaderChanged, Leader: status.Leader})
	}
	return events
}
