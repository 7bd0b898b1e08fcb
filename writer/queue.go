package writer

import (
	"slices"
	"time"

	"github.com/hostd/hostd/internal/protocol"
)

// Job is a request, and on whose strength it is committed.
type Job struct {
	Request *protocol.Request
	// Term is the term of the leadership that must still be current, or 0 for
	// a direct commit.
	Term int64
	// From is handed back with the answer.
	From string
	// Ended, unless nil, is closed before the term's jobs are withdrawn.
	Ended <-chan struct{}
}

// Answer is what became of a job.
type Answer struct {
	Job
	Outcome protocol.Outcome
	// Stale says that the job's term has ended. Nothing was done, and there is no outcome.
	Stale bool
}

// Enqueue adds a job. Follow it with Wake or CommitInline.
//
// A job whose term has ended is dropped, as Withdraw would have dropped it.
// Otherwise it could be committed ahead of its sender's withdrawn ones. The
// check is under the lock that Withdraw takes, so none slips between the two.
func (w *Writer) Enqueue(job Job) {
	w.mu.Lock()
	defer w.mu.Unlock()
	select {
	case <-job.Ended:
	default:
		w.queue = append(w.queue, job)
		w.expireBy(job.Request.Deadline)
		w.queued.Notify()
	}
}

// A batch is cut off so that the first in it does not wait long for the last.
const (
	maxBatch      = 1024
	maxBatchBytes = 4 << 20
)

// takeBatch removes the next jobs from the queue. One with SQL goes alone, as it
// can roll the whole transaction back or run until its deadline.
func (w *Writer) takeBatch(sql bool) []Job {
	limit := maxBatch
	if sql {
		limit = 1
	}
	return w.take(limit, func(job Job) bool { return job.Request.HasSQL() == sql })
}

// take removes up to limit jobs from the front of the queue, for as long as they fit.
func (w *Writer) take(limit int, fits func(Job) bool) []Job {
	w.mu.Lock()
	defer w.mu.Unlock()
	n, size := 0, 0
	for n < min(limit, len(w.queue)) && size < maxBatchBytes && fits(w.queue[n]) {
		size += w.queue[n].Request.Size()
		n++
	}
	jobs := slices.Clone(w.queue[:n])
	w.queue, w.inCommit = slices.Delete(w.queue, 0, n), jobs
	return jobs
}

// remove takes the matching jobs out of the queue. It is called with w.mu held.
func (w *Writer) remove(match func(Job) bool) (removed []Job) {
	w.queue = slices.DeleteFunc(w.queue, func(job Job) bool {
		if match(job) {
			removed = append(removed, job)
			return true
		}
		return false
	})
	if len(w.queue) == 0 && w.stopWaiting != nil {
		w.stopWaiting()
	}
	return removed
}

// Withdraw drops, unanswered, the queued jobs of a term, and returns once no
// job of that term is under way. Their senders take them to the next leader.
func (w *Writer) Withdraw(term int64) { w.withdraw(func(job Job) bool { return job.Term == term }) }

func (w *Writer) withdraw(match func(Job) bool) {
	inBatch := func(b *batch) bool {
		return slices.ContainsFunc(b.answers, func(a Answer) bool { return match(a.Job) })
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for {
		w.remove(match)
		committing := slices.ContainsFunc(w.inCommit, match)
		if committing && w.interrupt != nil {
			w.interrupt()
		}
		if !committing && !slices.ContainsFunc(w.ended, inBatch) {
			return
		}
		w.awaitProgress()
	}
}

// awaitProgress is called with w.mu held, and lets go of it meanwhile.
func (w *Writer) awaitProgress() {
	progress := w.progress.Changed()
	w.mu.Unlock()
	defer w.mu.Lock()
	<-progress
}

// expireBy makes sure that expire runs no later than deadline. It is called
// with w.mu held.
func (w *Writer) expireBy(deadline int64) {
	if w.expiresAt != 0 && w.expiresAt <= deadline {
		return
	}
	w.expiresAt = deadline
	if left := time.Until(time.Unix(0, deadline)); w.expiry == nil {
		w.expiry = time.AfterFunc(left, w.expire)
	} else {
		w.expiry.Reset(left)
	}
}

// expire answers the jobs whose deadline passed in the queue, so that their
// senders know that nothing was written, and who is to blame.
func (w *Writer) expire() {
	now := time.Now().UnixNano()
	w.mu.Lock()
	late := w.remove(func(job Job) bool { return job.Request.Deadline <= now })
	w.expiresAt = 0
	for _, job := range w.queue {
		w.expireBy(job.Request.Deadline)
	}
	w.mu.Unlock()
	if len(late) > 0 {
		w.config.Done(failAll(late, w.timeout()), nil)
	}
}
