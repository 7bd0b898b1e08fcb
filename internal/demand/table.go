package demand

import (
	"maps"
	"slices"
	"time"

	"github.com/hostd/hostd/internal/protocol"
)

// A load that fails with a retryable error is tried MaxAttempts times in all.
const (
	MaxAttempts = 5
	firstDelay  = 100 * time.Millisecond
)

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
	entries map[string]*entry
	serial  int64
	actions []Action
	outbox  map[string]*mail
}

type member struct {
	number int64
	wants  map[string]*entry
}

type entry struct {
	want  Want
	asks  map[string]int64 // by member
	phase Phase
	// failure ended the last attempt, and failures counts those in a row.
	failure  *protocol.Error
	failures int
	ticket   int64
	latest   *Answer
}

type mail struct {
	resend  bool
	answers map[string][]Answer
}

// NewTable returns a table whose source is not yet ready.
func NewTable(term int64) *Table {
	return &Table{term: term, members: map[string]*member{}, entries: map[string]*entry{}, outbox: map[string]*mail{}}
}

// Apply takes in a member's update.
func (t *Table) Apply(from string, update Update) {
	m := t.members[from]
	switch {
	case m != nil && update.Number <= m.number:
		return
	case !update.Whole && (m == nil || update.Number != m.number+1):
		t.mailTo(from).resend = true
		return
	case m == nil:
		m = &member{wants: map[string]*entry{}}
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
	e := t.entries[want.ID]
	if e == nil {
		e = &entry{want: want, asks: map[string]int64{}, phase: Waiting}
		t.entries[want.ID] = e
	}
	if e.phase == Failed && want.Ask > e.asks[from] {
		e.revive()
	}
	e.asks[from], m.wants[want.ID] = want.Ask, e
	t.tell(from, e)
	t.advance(e)
}

func (e *entry) revive() { e.phase, e.failures, e.failure, e.latest = Waiting, 0, nil, nil }

func (t *Table) remove(from string, m *member, id string) {
	if e := m.wants[id]; e != nil {
		delete(m.wants, id)
		delete(e.asks, from)
		t.advance(e)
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
	delete(t.outbox, from)
}

// Start says that the source is ready. What had run out of retries gets new ones.
func (t *Table) Start() {
	t.running = true
	for _, e := range t.entries {
		if e.phase == Failed && retryable(e.failure) {
			e.revive()
		}
		t.advance(e)
	}
}

// Stop unloads everything, and keeps the demand for the next Start.
func (t *Table) Stop() {
	if !t.running {
		return
	}
	t.running = false
	for _, e := range t.entries {
		t.advance(e)
	}
	for _, m := range t.outbox {
		for id, answers := range m.answers {
			m.answers[id] = slices.DeleteFunc(answers, func(a Answer) bool { return a.Err == nil })
		}
	}
}

// advance takes the step, if any, that brings an entry nearer to what is wanted.
func (t *Table) advance(e *entry) {
	wanted := len(e.asks) > 0
	switch serve := wanted && t.running; {
	case !wanted && (e.phase == Waiting || e.phase == Retrying || e.phase == Failed):
		delete(t.entries, e.want.ID)
	case serve && e.phase == Waiting:
		t.act(e, Loading, Load)
	case !serve && e.phase == Loading:
		t.act(e, Cancelling, Cancel)
	case !serve && e.phase == Loaded:
		t.act(e, Unloading, Unload)
	}
}

func (t *Table) act(e *entry, phase Phase, verb Verb) {
	e.phase, e.latest = phase, nil
	t.actions = append(t.actions, Action{Verb: verb, Want: e.want})
}

func retryable(err *protocol.Error) bool { return err.Code == protocol.CodeRetryable }

// Loaded ends a Load. failure is nil also for one that only gave way to a Cancel.
func (t *Table) Loaded(id string, failure *protocol.Error) {
	e := t.entries[id]
	if e.failure = failure; failure != nil {
		e.failures++
	}
	if failure != nil || e.phase == Cancelling {
		t.act(e, Unloading, Unload)
		return
	}
	if e.phase, e.failures = Loaded, 0; e.want.Kind != Query {
		t.publish(e, Answer{})
	}
}

// Forgive forgets the earlier failures of a want that has since gone well for long.
func (t *Table) Forgive(id string) { t.entries[id].failures = 0 }

// Unloaded ends an Unload.
func (t *Table) Unloaded(id string) {
	switch e := t.entries[id]; {
	case e.failure == nil || len(e.asks) == 0:
		e.phase = Waiting
		t.advance(e)
	case retryable(e.failure) && e.failures < MaxAttempts:
		t.serial++
		e.phase, e.ticket = Retrying, t.serial
		t.actions = append(t.actions, Action{Verb: Delay, Want: e.want, For: firstDelay << (e.failures - 1), Ticket: e.ticket})
	default:
		e.phase = Failed
		t.publish(e, Answer{Err: e.failure})
	}
}

// Due ends a Delay.
func (t *Table) Due(id string, ticket int64) {
	if e := t.entries[id]; e != nil && e.phase == Retrying && e.ticket == ticket {
		e.phase = Waiting
		t.advance(e)
	}
}

// Publish passes a query's result or error to those who want it, now or later.
func (t *Table) Publish(id string, value []byte, err *protocol.Error) {
	if e := t.entries[id]; e != nil && (e.phase == Loading || e.phase == Loaded) {
		t.publish(e, Answer{Value: value, Err: err})
	}
}

func (t *Table) publish(e *entry, answer Answer) {
	t.serial++
	answer.ID, answer.Serial = e.want.ID, t.serial
	e.latest = &answer
	for to := range e.asks {
		t.tell(to, e)
	}
}

func (t *Table) tell(to string, e *entry) {
	if e.latest != nil {
		answer, m := *e.latest, t.mailTo(to)
		answer.Ask = e.asks[to]
		m.answers[answer.ID] = Keep(m.answers[answer.ID], answer)
	}
}

func (t *Table) mailTo(to string) *mail {
	if t.outbox[to] == nil {
		t.outbox[to] = &mail{answers: map[string][]Answer{}}
	}
	return t.outbox[to]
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
	for to, m := range t.outbox {
		reply := Reply{Term: t.term, Resend: m.resend}
		for _, answers := range m.answers {
			reply.Answers = append(reply.Answers, answers...)
		}
		replies[to] = reply
	}
	t.outbox = map[string]*mail{}
	return replies
}

// State describes an entry of the table.
type State struct {
	Want    Want
	Phase   Phase
	Members []string
	Failure *protocol.Error
}

// States describes the first limit entries by id, and counts them all.
func (t *Table) States(limit int) (states []State, total int) {
	ids := slices.Sorted(maps.Keys(t.entries))
	for _, id := range ids[:min(limit, len(ids))] {
		e := t.entries[id]
		states = append(states, State{e.want, e.phase, slices.Sorted(maps.Keys(e.asks)), e.failure})
	}
	return states, len(ids)
}
