package leader

import (
	"fmt"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/crash"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wire"
	"github.com/hostd/hostd/internal/writer"
	"github.com/hostd/hostd/ipcbus"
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

// announcement tells watchers how far the log reaches, with its last entries
// if they are small.
type announcement struct {
	Version int64            `msgpack:"version"`
	Entries []protocol.Entry `msgpack:"entries,omitempty"`
}

// AppendFast implements wire.FastCodec.
func (a *announcement) AppendFast(w wire.Writer) (wire.Writer, bool) {
	w = w.Map(2).Int("version", a.Version).Key("entries").List(len(a.Entries))
	for _, e := range a.Entries {
		w = w.Map(3).Int("version", e.Version).Text("id", e.ID).Text("changes", e.Changes)
	}
	return w, true
}

// ReadFast implements wire.FastCodec.
func (a *announcement) ReadFast(in *wire.Reader) {
	const smallestEntry = 39
	in.Map(2)
	a.Version = in.Int("version")
	a.Entries = make([]protocol.Entry, in.Key("entries").List(smallestEntry))
	for i := range a.Entries {
		in.Map(3)
		a.Entries[i] = protocol.Entry{Version: in.Int("version"), ID: in.Text("id"), Changes: in.Text("changes")}
	}
}

func (m *Member) busConfig(r *route) ipcbus.Config {
	return ipcbus.Config{
		Self:   ipcbus.Info{ID: m.ID, Name: m.config.Name, Capabilities: adapter.Capabilities()},
		Group:  fmt.Sprintf("%s-%x", m.File.Identity(), m.File.Inode()),
		Handle: func(message ipcbus.Message) { m.handle(r, message) },
	}
}

func (m *Member) handle(r *route, message ipcbus.Message) {
	var err error
	switch message.Topic {
	case topicRequest:
		var request *protocol.Request
		if request, err = wire.Decode[protocol.Request](message.Body); err == nil && r.lock != nil && !r.over() {
			crash.At(crash.RequestReceived)
			m.Writer.Enqueue(writer.Job{Request: request, Term: r.term, From: message.From})
			m.Writer.Wake()
		}
	case topicReply:
		var outcomes *protocol.Outcomes
		if outcomes, err = wire.Decode[protocol.Outcomes](message.Body); err == nil {
			m.answered(way{hub: true, term: r.term}, *outcomes)
		}
	case topicCommits:
		var news *announcement
		if news, err = wire.Decode[announcement](message.Body); err == nil {
			m.feed.advance(news.Version, news.Entries)
		}
	case topicCatchUp:
		signal(m.nudge)
	default:
		m.topics.deliver(message)
	}
	if err != nil {
		m.config.Logger.Warn("ignoring a malformed message", "topic", message.Topic, "from", message.From, "error", err)
	}
}

// catchUp has the member look at the log once the hub knows its subscriptions,
// so that no commit falls between the two.
func (m *Member) catchUp(r *route) {
	if !m.topics.any() {
		return
	}
	signal(m.nudge)
	if r != nil && r.peer != nil {
		_ = r.peer.Send(ipcbus.Message{Topic: topicCatchUp, To: m.ID}) // the next route catches up too
	}
}

// committed takes the writer's results: replies first, then the broadcast.
func (m *Member) committed(answers []writer.Answer, entries []protocol.Entry) {
	m.mu.Lock()
	r := m.route
	m.mu.Unlock()
	leading := r != nil && r.hub != nil

	type recipient struct {
		from string
		term int64
	}
	var order []recipient
	replies := map[recipient]protocol.Outcomes{}
	for i := range answers {
		a := &answers[i]
		if a.Stale {
			if leading && r.term == a.Term {
				r.end()
			}
			continue
		}
		to := recipient{a.From, a.Term}
		if replies[to] == nil {
			order = append(order, to)
		}
		replies[to] = append(replies[to], a.Outcome)
	}
	for _, to := range order {
		if outcomes := replies[to]; to.from == "" {
			m.answered(way{term: to.term}, outcomes)
		} else if leading && r.term == to.term {
			_ = r.hub.Send(ipcbus.Message{Topic: topicReply, To: to.from, Body: wire.Append(make([]byte, 0, 64*len(outcomes)), &outcomes)}) // else it resends
			crash.At(crash.AfterReply)
		}
	}
	if len(entries) == 0 {
		return
	}
	crash.At(crash.BeforeBroadcast)
	m.feed.advance(entries[len(entries)-1].Version, entries)
	if leading && !r.over() {
		announce(r.hub, entries)
	} else {
		m.Dir.Mark()
	}
}

func announce(hub *ipcbus.Hub, entries []protocol.Entry) {
	if !hub.Wanted(topicCommits) {
		return
	}
	news := announcement{Version: entries[len(entries)-1].Version}
	if entryBytes(entries) <= maxAnnounced {
		news.Entries = entries
	}
	_ = hub.Send(ipcbus.Message{Topic: topicCommits, Body: wire.Append(make([]byte, 0, 128+entryBytes(news.Entries)), &news), Hint: true}) // the log is the truth
}
