package writer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/crash"
	"github.com/hostd/hostd/internal/protocol"
)

// commit applies the next jobs in tx, unlocks, and answers them.
func (w *Writer) commit(tx *adapter.Tx, sql bool) {
	jobs := w.take(sql, maxBatch)
	answers, entries, err := w.attempt(tx, jobs, sql)
	if err != nil && len(jobs) > 1 && !errors.Is(err, adapter.ErrUncertain) {
		answers, entries = w.oneByOne(jobs)
	} else if err != nil {
		answers = w.failed(jobs, err)
	}
	w.unlock()
	w.answer(answers, entries)
}

// attempt ends tx, whatever it returns.
func (w *Writer) attempt(tx *adapter.Tx, jobs []Job, sql bool) ([]Answer, []protocol.Entry, error) {
	defer tx.Rollback()
	tx.OnlyRequests = !sql
	answers := make([]Answer, len(jobs))
	now := time.Now().UnixNano()
	for i, job := range jobs {
		answers[i].Job = job
		var err error
		switch {
		case job.Term != 0 && job.Term != tx.LeaderTerm && !crash.Without(crash.TermCheck):
			answers[i].Stale = true
		case job.Request.Deadline <= now:
			answers[i] = refuseUnread(job, protocol.Errorf(protocol.Timeout, "the deadline passed"))
		case sql:
			answers[i].Outcome, err = w.applySQL(tx, job.Request)
		default:
			answers[i].Outcome, err = tx.Apply(context.Background(), job.Request)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	entries, err := w.finish(tx)
	return answers, entries, err
}

// applySQL ends a runaway statement at its deadline, or when the member leaves.
func (w *Writer) applySQL(tx *adapter.Tx, r *protocol.Request) (protocol.Outcome, error) {
	ctx, cancel := context.WithDeadline(context.Background(), time.Unix(0, r.Deadline))
	defer cancel()
	w.mu.Lock()
	w.interrupt = cancel
	w.mu.Unlock()
	return tx.Apply(ctx, r)
}

// oneByOne gives each job of a batch that failed its own transaction, so that
// only the one at fault fails. The writer lock is still held.
func (w *Writer) oneByOne(jobs []Job) (answers []Answer, entries []protocol.Entry) {
	for i, job := range jobs {
		ctx, cancel := context.WithDeadline(context.Background(), time.Unix(0, job.Request.Deadline))
		var tx *adapter.Tx
		err := w.file.WhileBusy(ctx, func() (err error) { tx, err = w.begin(false); return err })
		cancel()
		var answered []Answer
		var logged []protocol.Entry
		if err == nil {
			answered, logged, err = w.attempt(tx, jobs[i:i+1], false)
		}
		if err != nil {
			answered = w.failed(jobs[i:i+1], err)
		}
		answers, entries = append(answers, answered...), append(entries, logged...)
	}
	return answers, entries
}

func (w *Writer) failed(jobs []Job, err error) []Answer {
	if errors.Is(err, context.Canceled) && jobs[0].Term != 0 {
		return []Answer{{Job: jobs[0], Stale: true}} // its sender takes it to the next leader
	}
	if !errors.Is(err, adapter.ErrUncertain) {
		return failAll(jobs, w.file.Explain(err))
	}
	answers := make([]Answer, len(jobs))
	for i, job := range jobs {
		answers[i] = refuse(job, protocol.Unknown(job.Request.ID, err))
	}
	return answers
}

func refuse(job Job, err *protocol.Error) Answer {
	return Answer{Job: job, Outcome: protocol.Outcome{Seq: job.Request.Seq, Err: err}}
}

// refuseUnread refuses a job without a look at its receipt. That says nothing of an
// earlier send.
func refuseUnread(job Job, err *protocol.Error) Answer {
	if job.Request.FirstSent != 0 {
		err = protocol.Unknown(job.Request.ID, fmt.Errorf("the reply was lost, and then %w", err))
	}
	return refuse(job, err)
}

func failAll(jobs []Job, err *protocol.Error) []Answer {
	answers := make([]Answer, len(jobs))
	for i, job := range jobs {
		answers[i] = refuseUnread(job, err)
	}
	return answers
}

// expireBy makes sure that expire runs no later than deadline. It is called
// with w.mu held.
func (w *Writer) expireBy(deadline int64) {
	if w.expiresAt != 0 && w.expiresAt <= deadline {
		return
	}
	w.expiresAt = deadline
	if wait := time.Until(time.Unix(0, deadline)); w.expiry == nil {
		w.expiry = time.AfterFunc(wait, w.expire)
	} else {
		w.expiry.Reset(wait)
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
		w.config.Done(failAll(late, w.Timeout()), nil)
	}
}
