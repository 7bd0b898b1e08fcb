package library

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

func wantJobError(t *testing.T, job textJob, words string) {
	t.Helper()
	if !strings.Contains(job.Error, words) {
		t.Errorf("the job's error %q does not say %q", job.Error, words)
	}
}

func TestAHandlersOpsAndResultCommitWithItsCompletion(t *testing.T) {
	eachMode(t, func(t *testing.T, g *hostdtest.Group, db *hostd.DB) {
		q := queueOf(g.Open())
		next := pull(t, db.Watch(within(t, time.Minute), hostd.Since(0)))
		startWork(t, queueOf(db), func(_ context.Context, job textJob) ([]hostd.Op, error) {
			return effect(job.Value), job.SetResult([]int{1, 2})
		})
		job := wantFinished(t, q, must(q.Add(t.Context(), "a"))(t), "a:done:1")
		wantJSON(t, job.Result, `[1,2]`)
		wantError(t, job.SetResult(3), hostd.ErrInvalid, "only a handler")
		wantJSON(t, next().Changes[0].Value, `"ready"`)
		wantJSON(t, next().Changes[0].Value, `"running"`)
		last := next().Changes
		wantJSON(t, []raw{last[0].Value, last[1].Value}, `["done",{"n":1}]`)
	})
}

func TestAJobThatFailsIsTriedAgainUntilItIsDead(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		ctx, q, ids := t.Context(), queueOf(db), map[string]int64{}
		for _, value := range []string{"errs", "panics", "is refused", "is invalid", "recovers"} {
			ids[value] = must(q.Add(ctx, value, hostd.JobAttempts(3)))(t)
		}
		drain(t, q, func(_ context.Context, job textJob) ([]hostd.Op, error) {
			switch ops := effect(job.Value); {
			case job.Value == "panics":
				panic("boom")
			case job.Value == "is refused":
				return append(ops, hostd.Check("c", "missing", 1)), nil
			case job.Value == "is invalid":
				return append(ops, hostd.Put("c", "k", make(chan int))), nil
			case job.Value == "recovers" && job.Attempt == 2:
				return ops, nil
			default:
				return ops, errors.Join(job.SetResult("unwanted"), fmt.Errorf("failure %d", job.Attempt))
			}
		}, hostd.WorkBackoff(time.Millisecond))
		for value, words := range map[string]string{"errs": "failure 3", "panics": "panic: boom", "is refused": "refused", "is invalid": "refused"} {
			job := wantFinished(t, q, ids[value], value+":dead:3")
			wantJobError(t, job, words)
			wantJSON(t, job.Result, "null")
		}
		wantFinished(t, q, ids["recovers"], "recovers:done:2")
		wantEffects(t, db, "recovers=1")

		check(t, q.Retry(ctx, ids["errs"]))
		drain(t, q, succeed)
		wantFinished(t, q, ids["errs"], "errs:done:1")
	})
}

func TestTheBackoffDoubles(t *testing.T) {
	ctx, q := t.Context(), queueOf(hostdtest.New(t).Open())
	startWork(t, q, func(context.Context, textJob) ([]hostd.Op, error) { return nil, errors.New("no") }, hostd.WorkBackoff(20*time.Minute))
	id := must(q.Add(ctx, "a"))(t)
	for _, want := range []time.Duration{20 * time.Minute, 40 * time.Minute, time.Hour} {
		var delayed []textJob
		eventually(t, "the job is delayed", func() bool { delayed = listJobs(t, q, hostd.JobDelayed, 0); return delayed != nil })
		if got := time.Until(delayed[0].At).Round(10 * time.Minute); got != want {
			t.Errorf("after attempt %d it waits %v, want %v", delayed[0].Attempt, got, want)
		}
		check(t, q.Retry(ctx, id))
	}
}

func TestAValueOfAnotherTypeFailsOnlyItsJob(t *testing.T) {
	db := hostdtest.New(t).Open()
	numbers := hostd.NewQueue[int](db, "q")
	id := must(numbers.Add(t.Context(), 7, hostd.JobAttempts(1)))(t)
	must(queueOf(db).Add(t.Context(), "a"))(t)
	drain(t, queueOf(db), succeed)
	wantEffects(t, db, "a=1")
	wantJSON(t, must(numbers.Wait(t.Context(), id))(t).State, `"dead"`)
}

func TestListRetryCancelAndWaitGoByAJobsState(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		ctx, q := t.Context(), queueOf(db)
		wantJobs(t, listJobs(t, q, "", 0), "")
		_, err := q.Wait(ctx, 1)
		wantError(t, err, hostd.ErrNotFound)
		done := must(q.Add(ctx, "a"))(t)
		drain(t, q, succeed)
		b, c := must(q.Add(ctx, "b"))(t), must(q.Add(ctx, "c"))(t)
		_, err = q.Wait(within(t, 20*time.Millisecond), b)
		wantError(t, err, hostd.ErrTimeout)
		wantError(t, q.Cancel(ctx, b, done), hostd.ErrConflict, "is done")
		wantError(t, q.Retry(ctx, done), hostd.ErrConflict, "is done")
		wantError(t, q.Cancel(ctx, b, c+1), hostd.ErrNotFound)
		wantError(t, hostd.NewQueue[string](db, "other").Cancel(ctx, b), hostd.ErrNotFound)
		check(t, q.Cancel(ctx, c))
		wantFinished(t, q, c, "c:cancelled:0")
		wantJobs(t, listJobs(t, q, "", done), "b:ready:0 c:cancelled:0")
		check(t, q.Retry(ctx, c))
		wantJobs(t, listJobs(t, q, hostd.JobReady, 0), "b:ready:0 c:ready:0")
		for _, err := range q.List(ctx, "", 0) {
			check(t, err)
			break // which must end the stream
		}
	})
}

func TestCancelReachesARunningHandlerAndFencesIt(t *testing.T) {
	eachMode(t, func(t *testing.T, g *hostdtest.Group, db *hostd.DB) {
		ctx, q := t.Context(), queueOf(g.Open())
		started, errs := make(chan textJob, 1), make(chan error, 3)
		startWork(t, queueOf(db), func(ctx context.Context, job textJob) ([]hostd.Op, error) {
			if job.Value == "cancelled" {
				started <- job
				<-ctx.Done()
				errs <- context.Cause(ctx)
				_, err := db.Commit(context.WithoutCancel(ctx), effect("late"))
				errs <- err
				_, err = db.SQL().ExecContext(context.WithoutCancel(ctx), `CREATE TABLE late(v)`)
				errs <- err
			}
			return effect(job.Value), nil
		})
		id := must(q.Add(ctx, "cancelled"))(t)
		claimed := hostd.WithClaim(ctx, g.Path, id, receive(t, started).Claim)
		must(db.Commit(claimed, effect("early")))(t)
		check(t, q.Cancel(ctx, id))
		for range cap(errs) {
			wantError(t, receive(t, errs), hostd.ErrFenced)
		}
		_, err := db.Commit(claimed, effect("late"))
		wantError(t, err, hostd.ErrFenced)
		wantFinished(t, q, must(q.Add(ctx, "next"))(t), "next:done:1")
		wantFinished(t, q, id, "cancelled:cancelled:1")
		wantEffects(t, db, "early=1 next=1")
	})
}

func TestEndingWorkHandsJobsBackUncounted(t *testing.T) {
	eachMode(t, func(t *testing.T, g *hostdtest.Group, db *hostd.DB) {
		q, started := queueOf(db), make(chan textJob, 2)
		for _, value := range []string{"a", "b", "c"} {
			must(q.Add(t.Context(), value, hostd.JobAttempts(1)))(t)
		}
		stop := startWork(t, q, holdJobs(started, nil), hostd.WorkConcurrency(2))
		receive(t, started)
		receive(t, started)
		wantJobs(t, listJobs(t, q, "", 0), "a:running:1 b:running:1 c:ready:0")
		wantError(t, stop(), context.Canceled)
		wantJobs(t, listJobs(t, q, "", 0), "a:ready:0 b:ready:0 c:ready:0")

		closing := g.Open()
		stop = startWork(t, queueOf(closing), holdJobs(started, nil))
		receive(t, started)
		check(t, closing.Close())
		wantError(t, stop(), hostd.ErrClosed)
		wantJobs(t, listJobs(t, q, "", 0), "a:ready:0 b:ready:0 c:ready:0")
	})
}

func TestWorkUntilFinishesItsJobsAndTakesNoMore(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		q, started, stop, ended := queueOf(db), make(chan textJob, 2), make(chan struct{}), make(chan error, 1)
		must(q.Add(t.Context(), "a"))(t)
		must(q.Add(t.Context(), "b"))(t)
		go func() { ended <- q.Work(t.Context(), holdJobs(started, stop), hostd.WorkUntil(stop)) }()
		receive(t, started)
		close(stop)
		check(t, receive(t, ended))
		wantJobs(t, listJobs(t, q, "", 0), "a:done:1 b:ready:0")
		wantEffects(t, db, "a=1")
	})
}

func TestAHandlerThatEndsItsGoroutineFailsItsJob(t *testing.T) {
	q := queueOf(hostdtest.New(t).Open())
	id := must(q.Add(t.Context(), "a", hostd.JobAttempts(1)))(t)
	drain(t, q, func(context.Context, textJob) ([]hostd.Op, error) {
		runtime.Goexit()
		return nil, nil
	})
	wantJobError(t, wantFinished(t, q, id, "a:dead:1"), "Goexit")
}

func TestOneCancelledJobSpoilsNoOtherThatEndsWithIt(t *testing.T) {
	const jobs = 8
	q := queueOf(hostdtest.New(t).Open())
	for range jobs {
		must(q.Add(t.Context(), "a"))(t)
	}
	cancelled := make(chan struct{})
	check(t, q.Work(t.Context(), func(_ context.Context, job textJob) (_ []hostd.Op, err error) {
		if job.ID == 1 {
			err = q.Cancel(t.Context(), job.ID)
			close(cancelled)
		}
		<-cancelled
		return nil, err
	}, hostd.WorkConcurrency(jobs), hostd.WorkUntilDrained()))
	wantJobs(t, listJobs(t, q, "", 0), "a:cancelled:1"+strings.Repeat(" a:done:1", jobs-1))
}
