package writer

import (
	"slices"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
)

// batch is jobs whose transaction has ended.
type batch struct {
	answers []Answer
	// committed is nil if the answers are refusals, which rest on no commit.
	committed *adapter.Committed
	// settled says that the answers may be given. The writer's mu guards it.
	settled bool
}

func (b *batch) entries() []protocol.Entry {
	if b.committed == nil {
		return nil
	}
	return b.committed.Entries
}

// consecutive is false if another transaction logged a commit between the two.
func consecutive(earlier, later []protocol.Entry) bool {
	return len(earlier) == 0 || len(later) == 0 || earlier[len(earlier)-1].Version+1 == later[0].Version
}

// settle ends the stage of committing, and returns once its batches are durable.
func (w *Writer) settle(batches ...*batch) {
	batches = slices.DeleteFunc(batches, func(b *batch) bool { return len(b.answers) == 0 }) // withdrawn during the wait for the lock
	var committed []adapter.Committed
	for _, b := range batches {
		if b.committed != nil {
			committed = append(committed, *b.committed)
		}
	}
	w.mu.Lock()
	w.ended = append(w.ended, batches...)
	w.committing, w.inCommit, w.interrupt, w.batchTx = false, nil, nil, nil
	w.progress.Notify()
	w.wakeIfNeeded()
	w.mu.Unlock()

	var err error
	if len(committed) > 0 {
		err = w.makeDurable(committed...)
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	for _, b := range batches {
		if b.settled = true; err != nil && b.committed != nil {
			jobs := make([]Job, len(b.answers))
			for i := range jobs {
				jobs[i] = b.answers[i].Job
			}
			b.answers, b.committed = w.failed(jobs, err), nil
		}
	}
}

// mayAnswer is called with w.mu held.
func (w *Writer) mayAnswer() bool { return !w.answering && len(w.ended) > 0 && w.ended[0].settled }

// answerNext answers the batches that are settled, in their order, and reports
// whether that fell to the caller.
func (w *Writer) answerNext() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.mayAnswer() {
		return false
	}
	var answers []Answer
	var entries []protocol.Entry
	n := 0
	for ; n < len(w.ended) && w.ended[n].settled && consecutive(entries, w.ended[n].entries()); n++ {
		answers, entries = append(answers, w.ended[n].answers...), append(entries, w.ended[n].entries()...)
	}
	w.answering = true
	w.expected, w.answeredAt = len(answers)+len(w.queue), time.Now()
	w.wakeIfNeeded()

	w.mu.Unlock()
	w.config.Done(answers, entries)
	w.mu.Lock()

	w.answering, w.ended = false, slices.Delete(w.ended, 0, n)
	w.progress.Notify()
	return true
}
