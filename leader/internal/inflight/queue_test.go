package inflight

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hostd/hostd/internal/protocol"
)

var (
	oldLeader = Destination{Hub: true, Term: 1}
	newLeader = Destination{Hub: true, Term: 2}
	direct    = Destination{}
)

// story drives a queue with calls that have names, and a clock that it sets.
type story struct {
	*Queue
	t     *testing.T
	now   time.Time
	named map[string]*Call
}

func newStory(t *testing.T) *story {
	var senders int64
	return &story{NewQueue(func() int64 { senders++; return senders }), t, time.Unix(1, 0), map[string]*Call{}}
}

func (s *story) call(ctx context.Context, names ...string) {
	for _, name := range names {
		s.named[name] = new(NewCall(ctx, s.now.Add(time.Minute), &protocol.Request{Ops: []protocol.Op{{Key: name}}}))
		s.Add(s.named[name])
	}
}

// sends dispatches all that can go, and checks what that is.
func (s *story) sends(to Destination, want string) {
	s.t.Helper()
	var sent []string
	for c := s.Peek(s.now); c != nil && s.Dispatch(to, s.now); c = s.Peek(s.now) {
		text := c.Request().Ops[0].Key
		if r := c.Request(); r.FirstSent != 0 {
			text += fmt.Sprintf(" again (first at %ds, after version %d)", r.FirstSent/1e9, r.After)
		}
		sent = append(sent, text)
	}
	if got := strings.Join(sent, ", "); got != want {
		s.t.Fatalf("sent %q, want %q", got, want)
	}
}

func (s *story) answers(from Destination, name string, version int64) {
	s.Answer(from, &protocol.Outcome{Seq: s.named[name].Request().Seq, Version: version})
}

// gets checks what a call's caller has: a version, an error's kind, or nothing.
func (s *story) gets(name, want string) {
	s.t.Helper()
	got := "nothing"
	select {
	case <-s.named[name].Done():
		receipt, err := s.named[name].Result()
		if got = fmt.Sprint("version ", receipt.Version); err != nil {
			got = string(protocol.AsError(err).Kind)
		}
	default:
	}
	if got != want {
		s.t.Errorf("%s got %s, want %s", name, got, want)
	}
}

func TestAfterAFailoverOnlyUnansweredCallsAreResentAndInOrder(t *testing.T) {
	s := newStory(t)
	s.SawVersion(7)
	s.call(t.Context(), "a", "b")
	s.sends(oldLeader, "a, b")
	s.answers(oldLeader, "a", 8)
	s.call(t.Context(), "c")
	s.sends(newLeader, "")
	if !s.Recall(oldLeader) {
		t.Error("b was not reported as unsettled")
	}
	s.sends(newLeader, "b again (first at 1s, after version 7), c")
	s.gets("a", "version 8")
	if confirmed := s.named["c"].Request().Confirmed; confirmed != 1 {
		t.Errorf("c confirms up to %d, want only a", confirmed)
	}
}

func TestASecondResendStillPointsToTheFirstSend(t *testing.T) {
	s := newStory(t)
	s.call(t.Context(), "a")
	s.sends(oldLeader, "a")
	for _, step := range [][2]Destination{{oldLeader, newLeader}, {newLeader, direct}} {
		s.now = s.now.Add(time.Second)
		s.SawVersion(50)
		s.Recall(step[0])
		s.sends(step[1], "a again (first at 1s, after version 0)")
	}
}

func TestALateAnswerFromAnEndedTermIsIgnored(t *testing.T) {
	s := newStory(t)
	s.call(t.Context(), "a")
	s.sends(oldLeader, "a")
	s.Recall(oldLeader)
	s.sends(newLeader, "a again (first at 1s, after version 0)")
	s.answers(oldLeader, "a", 9)
	s.gets("a", "nothing")
	s.answers(newLeader, "a", 9)
	s.gets("a", "version 9")
	if s.Recall(newLeader) || s.Waiting() {
		t.Error("something is left in flight")
	}
}

func TestAnAbandonedCallIsUnknownKeepsItsPlaceAndIsNeverConfirmed(t *testing.T) {
	s := newStory(t)
	s.call(t.Context(), "a")
	s.sends(oldLeader, "a")
	s.GiveUp(s.named["a"], protocol.Closed())
	s.call(t.Context(), "b")
	s.sends(direct, "")
	s.answers(oldLeader, "a", 1)
	s.gets("a", "unknown_outcome")
	s.sends(direct, "b")
	if s.call(t.Context(), "c"); s.named["c"].Request().Sender == s.named["a"].Request().Sender {
		t.Error("c confirms a, whose receipt could then be pruned")
	}
}

func TestACallThatEndsBeforeItIsSentWroteNothing(t *testing.T) {
	s := newStory(t)
	ctx, cancel := context.WithCancel(t.Context())
	s.call(t.Context(), "late")
	s.now = s.now.Add(2 * time.Minute)
	s.call(ctx, "cancelled")
	s.call(t.Context(), "wanted")
	cancel()
	s.sends(oldLeader, "wanted")
	s.gets("late", "timeout")
	s.gets("cancelled", "failed")
}

func TestACallThatExpiresBetweenLeadersIsUnknownAndNotResent(t *testing.T) {
	s := newStory(t)
	s.call(t.Context(), "a")
	s.sends(oldLeader, "a")
	s.Recall(oldLeader)
	s.now = s.now.Add(2 * time.Minute)
	s.sends(newLeader, "")
	s.gets("a", "unknown_outcome")
}

func TestAFullQueueHasRoomOnceItsOldestCallIsOver(t *testing.T) {
	s := newStory(t)
	s.call(t.Context(), "first")
	s.sends(direct, "first")
	for !s.Full() {
		s.call(t.Context(), "more")
	}
	shrunk := s.Shrunk()
	s.answers(direct, "first", 1)
	if <-shrunk; s.Full() || s.seq != maxCalls {
		t.Errorf("full: %v, after %d calls", s.Full(), s.seq)
	}
}

func TestALastWordConfirmsNothingThatWasGivenUpOn(t *testing.T) {
	s := newStory(t)
	s.call(t.Context(), "a", "b")
	s.sends(oldLeader, "a, b")
	s.answers(oldLeader, "a", 7)
	if sender, seq, version := s.Confirmed(); sender != 1 || seq != 1 || version != 7 {
		t.Errorf("it confirms seq %d of sender %d, at version %d", seq, sender, version)
	}
	s.GiveUpAll(protocol.Closed())
	if sender, _, version := s.Confirmed(); sender == 1 || version != 0 {
		t.Errorf("it confirms sender %d, at version %d", sender, version)
	}
}
