package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wait"
)

const (
	maxBackoff    = time.Hour
	maxErrorBytes = 8 << 10
)

// attempt is a claimed job, while its handler runs.
type attempt struct {
	job    *protocol.Job
	cancel context.CancelCauseFunc
}

// runSlot sends what runJobs returns, or a failure if a handler ends the goroutine, as t.Fatal does.
func (w *worker) runSlot(ctx context.Context, c claim, ended chan<- *protocol.Finish) {
	returned := false
	defer func() {
		if !returned {
			ended <- w.fail(w.finishOf(c.job, nil), errors.New("the handler called runtime.Goexit"))
		}
	}()
	ended <- w.runJobs(ctx, &c)
	returned = true
}

// finishOf is a success. Its back-off counts only if it is made a failure.
func (w *worker) finishOf(job *protocol.Job, result json.RawMessage) *protocol.Finish {
	return &protocol.Finish{Job: job.ID, Claim: job.Claim, Result: result, BackoffMs: backoff(w.options.Backoff, job.Attempt).Milliseconds()}
}

// runJobs does a job, and returns how that ended for the dispatcher to record, or nil. A
// handler's ops need a commit of their own, and it goes on with the job which that claims, in c.
func (w *worker) runJobs(ctx context.Context, c *claim) *protocol.Finish {
	for ctx.Err() == nil {
		ops, result, failure := w.run(ctx, *c)
		if lost := errors.Is(failure, protocol.ErrWorkerLost); lost || failure != nil && ctx.Err() != nil {
			w.owe(lost)
			w.stop(failure)
			return nil
		}
		finish := w.finishOf(c.job, result)
		if failure != nil {
			return w.fail(finish, failure)
		} else if len(ops) == 0 {
			return finish
		}
		next, err := w.commit(ctx, []*protocol.Finish{finish}, ops, 1)
		switch {
		case errors.Is(err, protocol.ErrUnknownOutcome):
			w.stop(err)
			return nil
		case err != nil:
			return w.refused(finish, err)
		case len(next) == 0:
			return nil
		}
		*c = next[0]
	}
	w.owe(false)
	return nil
}

// run calls the handler, with a context that ends if the claim does.
func (w *worker) run(ctx context.Context, c claim) (ops []protocol.Op, result json.RawMessage, err error) {
	a := &attempt{job: c.job}
	ctx, a.cancel = context.WithCancelCause(w.member.WithClaim(ctx, c.job))
	w.mu.Lock()
	w.running[a] = struct{}{}
	missed := w.losses != c.losses
	w.mu.Unlock()
	defer func() {
		a.cancel(nil)
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.running, a)
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("panic: %v\n%s", panicked, debug.Stack())
		}
	}()
	if missed {
		w.checkClaims(ctx, a)
	}
	return w.handle(ctx, c.job)
}

// fail makes a failure of finish.
func (w *worker) fail(finish *protocol.Finish, why error) *protocol.Finish {
	w.member.Logger().Info("a job failed", "queue", w.queue, "job", finish.Job, "error", why)
	text := cmp.Or(why.Error(), "an error with no text")
	finish.Result, finish.Error = nil, strings.ToValidUTF8(text[:min(len(text), maxErrorBytes)], "\ufffd")
	return finish
}

func (w *worker) refused(finish *protocol.Finish, why error) *protocol.Finish {
	return w.fail(finish, fmt.Errorf("its completion was refused: %w", why))
}

// backoff doubles with each attempt.
func backoff(first time.Duration, attempt int) time.Duration {
	return wait.Backoff{First: first, Max: max(first, maxBackoff)}.Delay(attempt - 1)
}
