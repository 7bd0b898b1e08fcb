package demand

import (
	"maps"
	"slices"
	"time"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wait"
)

// MaxAttempts is how often in all a load is tried while it fails with a retryable error.
const MaxAttempts = 5

// retryBackoff spaces those attempts, which run out before it reaches Max.
var retryBackoff = wait.Backoff{First: 100 * time.Millisecond, Max: time.Second}

// Phase is how far the source has got with a want.
type Phase string

// The phases.
const (
	Waiting    Phase = "waiting" // for the source to be ready
	Loading    Phase = "loading"
	Loaded     Phase = "loaded"
	Cancelling Phase = "cancelling"
	Unloading  Phase = "unloading"
	Retrying   Phase = "retrying"
	Failed     Phase = "failed" // until someone asks afresh
)

// Verb is what an action asks for.
type Verb int

// The verbs. Each Load is followed by exactly one Unload, once it has ended.
const (
	Load   Verb = iota // then call [Table.Loaded]
	Cancel             // hurry the Load under way
	Unload             // then call [Table.Unloaded]
	Delay              // then call [Table.Due]
)

// Action is work for the owner.
type Action struct {
	Verb Verb
	Want Want
	// For and Ticket belong to Delay.
	For    time.Duration
	Ticket int64
}

// Table is the demand of all members, as the owner of one term sees it.
type Table struct {
	term    int64
	running bool
	members map[string]*member
	loads   map[string]*load
	serial  int64
	actions []Action
	replies map[string]*unsent
}

type member struct {
	number int64 // that of the last update applied
	wants  map[string]*load
}

// load is the source's work on one want, for all members that have it.
type load struct {
	want  Want
	asks  map[string]int64 // by member
	phase Phase
	// failure ended the last attempt, and failures counts those in a row.
	failure  *protocol.Error
	failures int
	ticket   int64   // that of the latest Delay, so that an earlier one's timer does nothing
	latest   *Answer // for members that come later
	// reloading lasts from a Reload until a Load has run to its end; reloads counts those of this round.
	reloading bool
	reloads   int
}

// unsent is the next Reply to a member.
type unsent struct {
	resend  bool
	answers map[string][]Answer
}

// NewTable returns a table whose source is not yet ready.
func NewTable(term int64) *Table {
	return &Table{term: term, members: map[string]*member{}, loads: map[string]*load{}, replies: map[string]*unsent{}}
}

// Apply takes in a member's update.
func (t *Table) Apply(from string, update Update) {
	m := t.members[from]
	switch {
	case m != nil && update.Number <= m.number:
		return // repeated or overtaken
	case !update.Whole && (m == nil || update.Number != m.number+1):
		t.replyTo(from).resend = true // one before it is missing
		return
	case m == nil:
		m = &member{wants: map[string]*load{}}
		t.members[from] = m
	}
	m.number = update.Number
	drop := slices.Values(update.Drop)
	if update.Whole {
		unlisted := maps.Clone(m.wants)
		for _, want := range update.Add {
			delete(unlisted, want.ID)
		}
		drop = maps.Keys(unlisted)
	}
	for id := range drop {
		t.remove(from, m, id)
	}
	for _, want := range update.Add {
		t.add(from, m, want)
	}
}

func (t *Table) add(from string, m *member, want Want) {
	l := t.loads[want.ID]
	if l == nil {
		l = &load{want: want, asks: map[string]int64{}, phase: Waiting}
		t.loads[want.ID] = l
	}
	if l.phase == Failed && want.Ask > l.asks[from] {
		l.reset()
	}
	l.asks[from], m.wants[want.ID] = want.Ask, l
	t.tell(from, l)
	t.advance(l)
}

func (l *load) reset() { l.phase, l.failures, l.failure, l.latest = Waiting, 0, nil, nil }

func (t *Table) remove(from string, m *member, id string) {
	if l := m.wants[id]; l != nil {
		delete(m.wants, id)
		delete(l.asks, from)
		t.advance(l)
	}
}

// Drop forgets a member that has left.
func (t *Table) Drop(from string) {
	if m := t.members[from]; m != nil {
		for id := range m.wants {
			t.remove(from, m, id)
		}
	}
	delete(t.members, from)
	delete(t.replies, from)
}

// Start says that the source is ready. What had run out of retries gets new ones.
func (t *Table) Start() {
	t.running = true
	for _, l := range t.loads {
		if l.phase == Failed && retryable(l.failure) {
			l.reset()
		}
		t.advance(l)
	}
}

// Stop unloads everything, and keeps the demand for the next Start.
func (t *Table) Stop() {
	if !t.running {
		return
	}
	t.running = false
	for _, l := range t.loads {
		t.advance(l)
	}
	for _, m := range t.replies { // what was loaded is so no longer; failures still stand
		for id, answers := range m.answers {
			m.answers[id] = slices.DeleteFunc(answers, func(a Answer) bool { return a.Err == nil })
		}
	}
}

// advance takes the step, if any, that brings a load nearer to what is wanted.
func (t *Table) advance(l *load) {
	wanted := len(l.asks) > 0
	switch serve := wanted && t.running; {
	case !wanted && (l.phase == Waiting || l.phase == Retrying || l.phase == Failed):
		delete(t.loads, l.want.ID)
	case serve && l.phase == Waiting:
		t.act(l, Loading, Load)
	case !serve && l.phase == Loading:
		t.act(l, Cancelling, Cancel)
	case !serve && l.phase == Loaded:
		t.act(l, Unloading, Unload)
	}
}

func (t *Table) act(l *load, phase Phase, verb Verb) {
	l.phase, l.latest = phase, nil
	t.actions = append(t.actions, Action{Verb: verb, Want: l.want})
}

func retryable(err *protocol.Error) bool { return err.Code == protocol.CodeRetryable }

// Loaded ends a Load. failure is nil also for one that only gave way to a Cancel.
func (t *Table) Loaded(id string, failure *protocol.Error) {
	l := t.loads[id]
	if l.failure = failure; failure != nil {
		l.failures++
	}
	l.reloading = l.reloading && failure == nil && l.phase == Cancelling
	if failure != nil || l.phase == Cancelling {
		t.act(l, Unloading, Unload)
		return
	}
	if l.phase, l.failures = Loaded, 0; l.want.Kind != Query {
		t.publish(l, Answer{})
	}
}

// Forgive forgets the earlier failures of a want that has since gone well for long.
func (t *Table) Forgive(id string) { t.loads[id].failures = 0 }

// Unloaded ends an Unload.
func (t *Table) Unloaded(id string) {
	switch l := t.loads[id]; {
	case l.failure == nil || len(l.asks) == 0:
		l.phase = Waiting
		t.advance(l)
	case retryable(l.failure) && l.failures < MaxAttempts:
		t.serial++
		l.phase, l.ticket = Retrying, t.serial
		t.actions = append(t.actions, Action{Verb: Delay, Want: l.want, For: retryBackoff.Delay(l.failures - 1), Ticket: l.ticket})
	default:
		l.phase = Failed
		t.publish(l, Answer{Err: l.failure})
	}
}

// Due ends a Delay.
func (t *Table) Due(id string, ticket int64) {
	if l := t.loads[id]; l != nil && l.phase == Retrying && l.ticket == ticket {
		l.phase = Waiting
		t.advance(l)
	}
}

// Publish passes a query's result or error to those who want it, now or later.
func (t *Table) Publish(id string, value []byte, err *protocol.Error) {
	if l := t.loads[id]; l != nil && (l.phase == Loading || l.phase == Loaded) {
		t.publish(l, Answer{Value: value, Err: err})
	}
}

func (t *Table) publish(l *load, answer Answer) {
	t.serial++
	answer.ID, answer.Serial = l.want.ID, t.serial
	l.latest = &answer
	for to := range l.asks {
		t.tell(to, l)
	}
}

func (t *Table) tell(to string, l *load) {
	if l.latest != nil {
		answer, m := *l.latest, t.replyTo(to)
		answer.Ask = l.asks[to]
		m.answers[answer.ID] = keep(m.answers[answer.ID], answer)
	}
}

func (t *Table) replyTo(to string) *unsent {
	if t.replies[to] == nil {
		t.replies[to] = &unsent{answers: map[string][]Answer{}}
	}
	return t.replies[to]
}

// Actions hands over the work that has come up, to be started in order.
func (t *Table) Actions() []Action {
	actions := t.actions
	t.actions = nil
	return actions
}

// Replies hands over what there is to tell each member.
func (t *Table) Replies() map[string]Reply {
	replies := map[string]Reply{}
	for to, m := range t.replies {
		reply := Reply{Term: t.term, Resend: m.resend}
		for _, answers := range m.answers {
			reply.Answers = append(reply.Answers, answers...)
		}
		replies[to] = reply
	}
	t.replies = map[string]*unsent{}
	return replies
}

// State describes a want in the table.
type State struct {
	Want    Want
	Phase   Phase
	Members []string
	Failure *protocol.Error
}

// States describes the first limit wants by id, and counts them all.
func (t *Table) States(limit int) (states []State, total int) {
	ids := slices.Sorted(maps.Keys(t.loads))
	for _, id := range ids[:min(limit, len(ids))] {
		l := t.loads[id]
		states = append(states, State{l.want, l.phase, slices.Sorted(maps.Keys(l.asks)), l.failure})
	}
	return states, len(ids)
}
