package writer

import (
	"slices"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
)

// batch is jobs whose transaction has ended, and that wait for a flush.
type batch struct {
	answers   []Answer
	committed adapter.Committed
	// failed says that the answers are refusals, which rest on no commit.
	failed bool
}

func failedBatch(answers []Answer) batch { return batch{answers: answers, failed: true} }

// answerNext flushes all batches that have ended, and answers them in their
// order. It reports whether that fell to the caller.
func (w *Writer) answerNext() bool {
	w.mu.Lock()
	if w.answering || len(w.ended) == 0 {
		w.mu.Unlock()
		return false
	}
	w.answering = true
	w.wakeIfNeeded() // for the jobs that can be committed meanwhile
	batches := slices.Clone(w.ended)
	w.mu.Unlock()

	answers, entries := w.settle(batches)
	w.mu.Lock()
	w.expected, w.answeredAt = min(len(answers)+len(w.queue), overlapFrom), time.Now()
	w.mu.Unlock()
	w.config.Done(answers, entries)

	w.mu.Lock()
	defer w.mu.Unlock()
	w.answering, w.ended = false, slices.Delete(w.ended, 0, len(batches))
	w.progress.Notify()
	return true
}

// settle returns what may be said of batches, once they are durable.
func (w *Writer) settle(batches []batch) (answers []Answer, entries []protocol.Entry) {
	var committed []adapter.Committed
	for _, b := range batches {
		if !b.failed {
			committed = append(committed, b.committed)
		}
	}
	var err error
	if len(committed) > 0 {
		err = w.makeDurable(committed...)
	}
	for _, b := range batches {
		if err == nil || b.failed {
			answers, entries = append(answers, b.answers...), append(entries, b.committed.Entries...)
			continue
		}
		for _, a := range b.answers {
			answers = append(answers, w.failed([]Job{a.Job}, err)...)
		}
	}
	return answers, entries
}
