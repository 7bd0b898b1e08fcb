// Package election makes the decisions of an election, with no I/O and no
// clock: whom to follow, when to stand, and when a silent leader is given up on.
// Package leader carries them out, on one goroutine.
//
// A candidate for a term takes that term's lock, binds that term's socket, and
// only then raises the stored term. So the others can wait for it in the
// handshake instead of polling; a member that cannot bind never wins; and a
// stored term whose socket refuses connections, and whose lock is free, has no leader.
//
// A wrong decision here costs time, not data: the writer checks the term
// inside each transaction.
package election

import (
	"errors"
	"time"

	"github.com/hostd/hostd/internal/wait"
)

// Action is what a search wants done next.
type Action string

// The actions, each with the methods that take its result. A Dial or a Stand
// that succeeds ends the search, as GoDirect does.
const (
	ReadTerm  Action = "read the term" // TermRead, and then Failed if it could not
	Dial      Action = "dial"          // NobodyListens, HungUp, Silent or Failed
	Stand     Action = "stand for"     // Contested, Retry or Failed
	EndTerm   Action = "raise to"      // Retry, NotEnded or FileGone
	FailCalls Action = "fail calls"    // CallsFailed
	GoDirect  Action = "go direct"
)

// Step is an action and what it needs.
type Step struct {
	Action Action
	// Pause is how long to wait first.
	Pause time.Duration
	// Term is the one to dial, to stand for, or to raise the stored term to.
	Term int64
	// Strike says that the new term replaces a leader that was only slow.
	Strike bool
	// Why is the reason for FailCalls or GoDirect.
	Why error
	// Leaderless says, for GoDirect, that no hub is left to commit for anyone.
	Leaderless bool
}

// ErrNoLeader is why a member that does not stand goes direct.
var ErrNoLeader = errors.New("there is no leader")

// Rules are what a search knows of its member.
type Rules struct {
	MayStand, MayWrite bool
	// Unsettled is the last term whose leader the member left with requests
	// unanswered, or 0.
	Unsettled int64
}

// Stored is the leadership as the database has it.
type Stored struct {
	Term int64
	// Vacant says that nobody won the term: it is 0, or was raised only to end the one before.
	Vacant bool
}

// Search looks for a leader, from the loss of one route to the next.
type Search struct {
	rules  Rules
	stored Stored
	next   Step

	// past is the highest term not worth following: its holder is gone or silent.
	past int64
	// verdict is that on the last holder that was given up on while still alive.
	verdict Verdict
	// hangups counts the handshakes that were cut short since past last rose.
	hangups int
	// contests counts the times since then that another candidate had the lock,
	// and contested adds up the pauses after them.
	contests  int
	contested time.Duration
}

// NewSearch starts a search.
func NewSearch(rules Rules) *Search { return &Search{rules: rules, next: Step{Action: ReadTerm}} }

// Next is the step to take now.
func (s *Search) Next() Step { return s.next }

// Retry says that the stored term may have changed, as when another candidate has won.
func (s *Search) Retry() { s.next = Step{Action: ReadTerm} }

// TermRead gives the stored term. The member dials its holder or, if that is no
// use, the next term, where a candidate may have bound its socket already.
func (s *Search) TermRead(stored Stored) {
	s.stored = stored
	if stored.Vacant {
		s.past = max(s.past, stored.Term)
	}
	s.next = Step{Action: Dial, Term: max(s.past+1, stored.Term)}
}

// NobodyListens says that the term that was dialled has no socket, or a dead one.
func (s *Search) NobodyListens() {
	switch term := s.next.Term; {
	case term == s.stored.Term:
		s.giveUpOn(term)
	case s.rules.MayStand:
		s.next = Step{Action: Stand, Term: term, Strike: s.verdict == Slow}
	default:
		s.Failed(ErrNoLeader)
	}
}

// HungUp says that the handshake was cut short. A dying listener still accepts,
// so it is tried again; but not for ever, as it may be no hub at all.
func (s *Search) HungUp() {
	const maxHangups = 3
	if s.hangups == maxHangups {
		s.NobodyListens()
		return
	}
	s.hangups++
	s.Retry()
}

// Silent gives the verdict on a term's holder that does not answer. It may also
// come first of all, for the leader of the route that the member has just left.
func (s *Search) Silent(term int64, verdict Verdict) {
	s.verdict = verdict
	s.giveUpOn(term)
}

// contestBackoff paces the looks at a rival, which needs some 100 µs to bind.
var contestBackoff = wait.Backoff{First: 100 * time.Microsecond, Max: 10 * time.Millisecond}

// Contested says that another candidate holds the term's lock. One that is
// frozen before it binds cannot be dialled, so in the end its term is skipped.
func (s *Search) Contested() {
	pause := contestBackoff.Delay(s.contests)
	if s.contests, s.contested = s.contests+1, s.contested+pause; s.contested > pingAfter {
		s.giveUpOn(s.next.Term)
	}
	s.next = Step{Action: ReadTerm, Pause: pause}
}

func (s *Search) giveUpOn(term int64) {
	s.past, s.hangups, s.contests, s.contested = term, 0, 0, 0
	s.Retry()
}

// Failed says why the member cannot get onto the bus. Before it goes direct, it
// ends a term in which its requests could still be committed, behind those it is
// about to commit itself; or whose silent leader would keep all others waiting too.
func (s *Search) Failed(why error) {
	if s.rules.MayWrite && (s.unsettled() || s.leaderSilent()) {
		s.next = Step{Action: EndTerm, Term: max(s.past, s.stored.Term) + 1, Strike: s.verdict == Slow, Why: why}
		return
	}
	s.goDirect(why)
}

// NotEnded says why the term could not be raised. With requests unsettled, a
// direct commit could break their order, so they fail and the search goes on.
func (s *Search) NotEnded(why error) {
	if s.unsettled() {
		s.next = Step{Action: FailCalls, Why: why}
		return
	}
	s.goDirect(s.next.Why)
}

// CallsFailed says that the member's requests have been given their error.
func (s *Search) CallsFailed() { s.next = Step{Action: ReadTerm, Pause: Tick} }

// FileGone says that the database was deleted or replaced, so that there is no
// term to end. Each direct commit will say so.
func (s *Search) FileGone() { s.goDirect(s.next.Why) }

func (s *Search) goDirect(why error) {
	s.next = Step{Action: GoDirect, Why: why, Leaderless: errors.Is(why, ErrNoLeader) && !s.leaderSilent()}
}

func (s *Search) unsettled() bool {
	return s.rules.Unsettled != 0 && s.rules.Unsettled >= s.stored.Term
}

// leaderSilent reports whether the stored term's holder may still be alive, though given up on.
func (s *Search) leaderSilent() bool {
	return s.verdict.Deposes() && s.past >= s.stored.Term && !s.stored.Vacant
}
