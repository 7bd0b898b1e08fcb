// Package demand keeps track of who wants what from a collection's source. It
// does no I/O and has no clock, and none of its types is safe for concurrent use.
//
// Each member has a [Set], and the owner has a [Table]. A Set yields numbered
// [Update] values, which the Table turns into an [Action] for the source and a
// [Reply] for the members. Either kind of message may be repeated or reordered.
// After one may have been lost, the member must call [Set.Resend].
package demand

import "github.com/hostd/hostd/internal/protocol"

// Kind says what is wanted.
type Kind string

// The kinds of want.
const (
	Subset Kind = "subset"
	Row    Kind = "row"
	Query  Kind = "query"
)

// Backlog is how many answers to one want are kept for someone who is behind.
const Backlog = 64

// Want is one part of a member's demand. Equal wants have the same ID.
type Want struct {
	ID   string `msgpack:"id"`
	Kind Kind   `msgpack:"kind"`
	// Spec describes it to the source.
	Spec []byte `msgpack:"spec"`
	// Ask rises whenever the member wants to hear afresh how it stands.
	Ask int64 `msgpack:"ask"`
}

// Update is a member's whole set or, unless Whole, its difference from the set
// numbered one lower.
type Update struct {
	Number int64    `msgpack:"number"`
	Whole  bool     `msgpack:"whole,omitempty"`
	Add    []Want   `msgpack:"add,omitempty"`
	Drop   []string `msgpack:"drop,omitempty"`
}

// Answer says that a subset or row is loaded, or carries a query's result, or an error.
type Answer struct {
	ID string `msgpack:"id"`
	// Ask is the member's latest that the owner has seen.
	Ask int64 `msgpack:"ask"`
	// Serial orders the answers of one term. One that is told again keeps it.
	Serial int64           `msgpack:"serial"`
	Value  []byte          `msgpack:"value,omitempty"`
	Err    *protocol.Error `msgpack:"error,omitempty"`
}

// Reply is what the owner tells one member.
type Reply struct {
	Term int64 `msgpack:"term"`
	// Resend asks for the whole set.
	Resend  bool     `msgpack:"resend,omitempty"`
	Answers []Answer `msgpack:"answers,omitempty"`
}

// keep appends an answer, and forgets the oldest past [Backlog]. Unlike a
// wait.Buffer it has no lock and wakes nobody, as a state machine needs.
func keep(answers []Answer, answer Answer) []Answer {
	if len(answers) >= Backlog {
		answers[0] = Answer{}
		answers = answers[1:]
	}
	return append(answers, answer)
}
