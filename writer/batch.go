package writer

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/crash"
	"github.com/hostd/hostd/internal/protocol"
)

// Wake has the queue committed by the writer's goroutines.
func (w *Writer) Wake() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wakeIfNeeded()
}

// wakeIfNeeded wakes a goroutine if a stage has work and nobody in it. It is called with w.mu held.
func (w *Writer) wakeIfNeeded() {
	if w.mayCommit() || w.mayAnswer() {
		w.wake.Notify()
	}
}

func (w *Writer) run() {
	for {
		select {
		case <-w.drained:
			return
		case <-w.wake:
		}
		for w.answerNext() || w.commitNext() {
		}
	}
}

// commitNext commits one batch, or fails it, and reports whether that fell to the caller.
func (w *Writer) commitNext() bool {
	w.mu.Lock()
	if !w.mayCommit() {
		w.mu.Unlock()
		return false
	}
	w.committing = true
	if w.gather(); len(w.queue) == 0 { // they were withdrawn meanwhile
		w.mu.Unlock()
		w.settle()
		return true
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	sql := w.queue[0].Request.HasSQL()
	w.stopWaiting = cancel
	w.mu.Unlock()

	runtime.Gosched() // requests that have arrived, but are not yet read, then join the batch
	crash.At(crash.BeforeBegin)
	var tx *adapter.Tx
	switch err := w.lock(ctx, func() (err error) { tx, err = w.begin(sql); return err }); {
	case err == nil:
		w.settle(w.commit(tx, w.takeBatch(sql), sql)...)
	case ctx.Err() == nil:
		w.settle(&batch{answers: failAll(w.takeBatch(sql), protocol.AsError(err))})
	default:
		w.settle()
	}
	return true
}

// commit applies jobs in tx, and unlocks.
func (w *Writer) commit(tx *adapter.Tx, jobs []Job, sql bool) []*batch {
	defer w.unlock()
	done, err := w.attempt(tx, jobs, sql)
	if err != nil && len(jobs) > 1 && !errors.Is(err, adapter.ErrUncertain) {
		return w.commitSeparately(jobs)
	} else if err != nil {
		done = &batch{answers: w.failed(jobs, err)}
	}
	return []*batch{done}
}

// attempt applies jobs and commits them. It ends tx, whatever it returns.
func (w *Writer) attempt(tx *adapter.Tx, jobs []Job, sql bool) (*batch, error) {
	defer tx.Rollback()
	w.mu.Lock()
	aborted := w.aborted
	w.batchTx = tx
	w.mu.Unlock()
	if aborted {
		return nil, protocol.Closed()
	}
	tx.KeepBaseline()
	answers := make([]Answer, len(jobs))
	now := time.Now().UnixNano()
	for i, job := range jobs {
		answers[i].Job = job
		var err error
		switch {
		case job.Term != 0 && tx.CheckFences(protocol.Fence{Role: adapter.LeaderRole, Term: job.Term}) != nil:
			answers[i].Stale = true
		case job.Request.Deadline <= now:
			answers[i] = refuseUnchecked(job, protocol.Errorf(protocol.Timeout, "the deadline passed"))
		case sql:
			answers[i].Outcome, err = w.applySQL(tx, job.Request)
		default:
			answers[i].Outcome, err = tx.Apply(context.Background(), job.Request)
		}
		if err != nil {
			return nil, err
		}
	}
	committed, err := w.finish(tx)
	return &batch{answers: answers, committed: &committed}, err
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

// commitSeparately gives each job of a batch that failed its own transaction, so that
// only the one at fault fails. The writer lock is still held.
func (w *Writer) commitSeparately(jobs []Job) (batches []*batch) {
	for i, job := range jobs {
		ctx, cancel := context.WithDeadline(context.Background(), time.Unix(0, job.Request.Deadline))
		var tx *adapter.Tx
		err := w.file.WhileBusy(ctx, func() (err error) { tx, err = w.begin(false); return err })
		cancel()
		var done *batch
		if err == nil {
			done, err = w.attempt(tx, jobs[i:i+1], false)
		}
		if err != nil {
			done = &batch{answers: w.failed(jobs[i:i+1], err)}
		}
		batches = append(batches, done)
	}
	return batches
}

// failed answers the jobs of a transaction that did not commit, or may not have.
func (w *Writer) failed(jobs []Job, err error) []Answer {
	if errors.Is(err, context.Canceled) { // only a member that leaves interrupts a job
		err = protocol.Closed()
	}
	answers := make([]Answer, len(jobs))
	for i, job := range jobs {
		switch {
		case errors.Is(err, protocol.ErrClosed) && job.Term != 0:
			answers[i] = Answer{Job: job, Stale: true} // its sender takes it to the next leader
		case errors.Is(err, adapter.ErrUncertain):
			answers[i] = refuse(job, unknown(job, err))
		default:
			answers[i] = refuseUnchecked(job, w.file.Explain(err))
		}
	}
	return answers
}

func refuse(job Job, err *protocol.Error) Answer {
	return Answer{Job: job, Outcome: protocol.Outcome{Seq: job.Request.Seq, Err: err}}
}

// unknown keeps the code of a lost file. By that, a follower that still has the
// file knows to ask the next leader.
func unknown(job Job, why error) *protocol.Error {
	err := protocol.Unknown(job.Request.ID, why)
	if errors.Is(why, protocol.ErrReplaced) {
		err.Code = protocol.CodeReplaced
	}
	return err
}

// refuseUnchecked refuses a job without a look at its receipt. That says nothing of an
// earlier send.
func refuseUnchecked(job Job, err *protocol.Error) Answer {
	if job.Request.FirstSent != 0 {
		err = unknown(job, fmt.Errorf("the reply was lost, and then %w", err))
	}
	return refuse(job, err)
}

func failAll(jobs []Job, err *protocol.Error) []Answer {
	answers := make([]Answer, len(jobs))
	for i, job := range jobs {
		answers[i] = refuseUnchecked(job, err)
	}
	return answers
}
