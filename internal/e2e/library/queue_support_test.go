package library

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hostd/hostd"
)

type (
	textJob     = hostd.Job[string]
	textQueue   = hostd.Queue[string]
	textHandler = func(context.Context, textJob) ([]hostd.Op, error)
)

// A test that passes with endlessLease cannot have waited for a lease to run out.
const (
	shortLease   = 500 * time.Millisecond
	endlessLease = 24 * time.Hour
)

func queueOf(db *hostd.DB) *textQueue { return hostd.NewQueue[string](db, "q") }

// effect counts the completions of the jobs with a value.
func effect(value string) []hostd.Op { return []hostd.Op{hostd.Incr("effects", value, "n", 1)} }

func succeed(_ context.Context, job textJob) ([]hostd.Op, error) { return effect(job.Value), nil }

// wantEffects compares them with text such as "a=1 b=1".
func wantEffects(t *testing.T, db *hostd.DB, want string) {
	t.Helper()
	var got []string
	for _, row := range must(hostd.NewCollection[struct{ N int }](db, "effects").Page(t.Context(), hostd.Query{}))(t).Rows {
		got = append(got, fmt.Sprintf("%s=%d", row.Key, row.Value.N))
	}
	wantJSON(t, strings.Join(got, " "), `"`+want+`"`)
}

func listJobs(t *testing.T, q *textQueue, state hostd.JobState, after int64) (all []textJob) {
	t.Helper()
	for job, err := range q.List(t.Context(), state, after) {
		check(t, err)
		all = append(all, job)
	}
	return all
}

// wantJobs compares each job's value, state and count of attempts with text such as "a:done:1 b:ready:0".
func wantJobs(t *testing.T, jobs []textJob, want string) {
	t.Helper()
	var got []string
	for _, job := range jobs {
		got = append(got, fmt.Sprintf("%s:%s:%d", job.Value, job.State, job.Attempt))
	}
	wantJSON(t, strings.Join(got, " "), `"`+want+`"`)
}

// wantFinished waits for a job, and compares it as wantJobs does.
func wantFinished(t *testing.T, q *textQueue, id int64, want string) textJob {
	t.Helper()
	job := must(q.Wait(t.Context(), id))(t)
	wantJobs(t, []textJob{job}, want)
	return job
}

func drain(t *testing.T, q *textQueue, handle textHandler, options ...hostd.WorkOption) {
	t.Helper()
	check(t, q.Work(within(t, 30*time.Second), handle, append(options, hostd.WorkUntilDrained())...))
}

// startWork works in the background until stop, which returns Work's error.
func startWork(t *testing.T, q *textQueue, handle textHandler, options ...hostd.WorkOption) (stop func() error) {
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- q.Work(ctx, handle, options...) }()
	stop = sync.OnceValue(func() error { cancel(); return <-ended })
	t.Cleanup(func() { _ = stop() })
	return stop
}

// holdJobs is a handler that passes each job on, and succeeds once released is closed.
func holdJobs(started chan<- textJob, released <-chan struct{}) textHandler {
	return func(ctx context.Context, job textJob) ([]hostd.Op, error) {
		started <- job
		select {
		case <-released:
			return effect(job.Value), nil
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
