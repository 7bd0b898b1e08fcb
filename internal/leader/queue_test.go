package leader

import (
	"testing"
	"time"

	"github.com/hostd/hostd/internal/protocol"
)

func addCall(q *queue) *Call {
	c := &Call{request: &protocol.Request{}, done: make(chan struct{})}
	q.add(c)
	return c
}

func handInAll(q *queue, w way) (n int) {
	for q.peek() != nil && q.handIn(w, time.Now()) {
		n++
	}
	return n
}

func TestOnlyUnansweredCallsAreResent(t *testing.T) {
	var q queue
	q.init()
	old, next := way{true, 1}, way{true, 2}
	first, second := addCall(&q), addCall(&q)
	q.version = 7
	handInAll(&q, old)
	q.answer(old, &protocol.Outcome{Seq: 1, Version: 8})
	third := addCall(&q)
	if handInAll(&q, next) != 0 {
		t.Fatal("a call changed its way while an earlier one was out")
	}
	if !q.recall(old) || handInAll(&q, next) != 2 || first.outcome.Version != 8 {
		t.Fatal("the second and third calls should have been handed in")
	}
	if r := second.request; r.FirstSent == 0 || r.After != 7 || third.request.FirstSent != 0 || third.request.Confirmed != 1 {
		t.Errorf("the requests are %+v and %+v", r, third.request)
	}
	if q.answer(old, &protocol.Outcome{Seq: 2, Version: 9}); second.outcome != nil {
		t.Error("an answer from an ended term was taken")
	}
}

func TestAnUnknownOutcomeIsNeverConfirmed(t *testing.T) {
	var q queue
	q.init()
	w := way{true, 1}
	lost := addCall(&q)
	handInAll(&q, w)
	q.finish(lost, lost.givenUp(protocol.Closed()))
	if addCall(&q); handInAll(&q, way{}) != 0 {
		t.Error("a direct commit could be overtaken by the abandoned request")
	}
	q.answer(w, &protocol.Outcome{Seq: 1, Version: 1})
	if later := addCall(&q).request; lost.outcome.Err.Kind != protocol.UnknownOutcome || later.Sender == lost.request.Sender {
		t.Errorf("after %v, %+v confirms it", lost.outcome.Err, later)
	}
}
