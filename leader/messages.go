package leader

import (
	"fmt"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/crash"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wire"
	"github.com/hostd/hostd/ipcbus"
	"github.com/hostd/hostd/leader/internal/inflight"
	"github.com/hostd/hostd/writer"
)

// The topics of the core protocol. docs/format.md describes their bodies.
const (
	topicRequest = "request"
	topicReply   = "reply"
	topicCommits = "commits"
	// A member sends these two to itself, by way of the hub.
	topicPing    = "ping"
	topicCatchUp = "catch-up"
)

func (r *Router) busConfig(route *Route) ipcbus.Config {
	return ipcbus.Config{
		Self:   ipcbus.Info{ID: r.config.ID, Name: r.config.Name, Capabilities: adapter.Capabilities(r.config.OwnSQL)},
		Group:  fmt.Sprintf("%s-%x", r.file.Identity(), r.file.Inode()),
		Handle: func(message ipcbus.Message) { r.receive(route, message) },
	}
}

// receive runs on a connection's goroutine, and so must not block.
func (r *Router) receive(route *Route, message ipcbus.Message) {
	var err error
	switch message.Topic {
	case topicRequest:
		// A request that is dropped here is sent again: its sender loses the route too.
		var request *protocol.Request
		if request, err = wire.Decode[protocol.Request](message.Body); err == nil && route.lock != nil && !route.over() {
			crash.At(crash.RequestReceived)
			r.writer.Enqueue(writer.Job{Request: request, Term: route.term, From: message.From, Ended: route.ended})
			r.writer.Wake()
		}
	case topicReply:
		var outcomes *protocol.Outcomes
		if outcomes, err = wire.Decode[protocol.Outcomes](message.Body); err == nil {
			r.answered(inflight.Destination{Hub: true, Term: route.term}, r.withoutLeadersLoss(route, *outcomes))
		}
	case topicCommits:
		var news *protocol.Announcement
		if news, err = wire.Decode[protocol.Announcement](message.Body); err == nil {
			r.log.Advance(news.Version, news.Entries)
		}
	case topicCatchUp:
		r.log.Wake()
	default:
		r.topics.deliver(message)
	}
	if err != nil {
		r.config.Logger.Warn("ignoring a malformed message", "topic", message.Topic, "from", message.From, "error", err)
	}
}

// catchUp has the member look at the log once the hub knows its subscriptions,
// so that no commit falls between the two.
func (r *Router) catchUp(route *Route) {
	if !r.topics.any() {
		return
	}
	r.log.Wake()
	if route != nil && route.peer != nil {
		_ = route.peer.Send(ipcbus.Message{Topic: topicCatchUp, To: r.config.ID}) // the next route catches up too
	}
}

// Committed takes the writer's results. Replies go first, as their callers are
// blocked; then watchers are told, over the bus or else by the marker file.
func (r *Router) Committed(answers []writer.Answer, entries []protocol.Entry) {
	route := r.currentRoute()
	if route != nil && route.hub == nil {
		route = nil
	}
	r.reply(route, answers)
	if len(entries) == 0 {
		return
	}
	crash.At(crash.BeforeBroadcast)
	r.log.Advance(entries[len(entries)-1].Version, entries)
	if route != nil && !route.over() {
		announce(route.hub, entries)
	} else {
		r.dir.Mark()
	}
}

// reply gives each sender its outcomes in one message. leading is the member's
// route if it leads, or else nil. A reply that is lost costs a resend.
func (r *Router) reply(leading *Route, answers []writer.Answer) {
	type recipient struct {
		member string // "" for this one
		term   int64
	}
	var order []recipient
	replies := map[recipient]protocol.Outcomes{}
	for i := range answers {
		a := &answers[i]
		if a.Stale { // this is how a deposed leader finds out
			if leading != nil && leading.term == a.Term {
				leading.end()
			}
			continue
		}
		if saysFileLost(a.Outcome) {
			r.lookSoon(false)
		}
		to := recipient{a.From, a.Term}
		if replies[to] == nil {
			order = append(order, to)
		}
		replies[to] = append(replies[to], a.Outcome)
	}
	for _, to := range order {
		if outcomes := replies[to]; to.member == "" {
			r.answered(inflight.Destination{Term: to.term}, outcomes)
		} else if leading != nil && leading.term == to.term {
			_ = leading.hub.Send(ipcbus.Message{Topic: topicReply, To: to.member, Body: wire.Append(make([]byte, 0, 64*len(outcomes)), &outcomes)})
			crash.At(crash.AfterReply)
		}
	}
}

func announce(hub *ipcbus.Hub, entries []protocol.Entry) {
	if !hub.Wanted(topicCommits) {
		return
	}
	news := protocol.Announcement{Version: entries[len(entries)-1].Version}
	if protocol.EntriesSize(entries) <= protocol.MaxAnnounced {
		news.Entries = entries
	}
	body := wire.Append(make([]byte, 0, 128+protocol.EntriesSize(news.Entries)), &news)
	_ = hub.Send(ipcbus.Message{Topic: topicCommits, Body: body, Hint: true}) // the log is the truth
}
