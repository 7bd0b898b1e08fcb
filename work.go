package hostd

import (
	"context"
	"encoding/json"
	"time"

	"github.com/hostd/hostd/internal/jobs"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/upkeep"
)

// WorkOption changes how [Queue.Work] works.
type WorkOption func(*workConfig)

type workConfig struct{ jobs.Options }

// WorkConcurrency says how many jobs run at a time, up to 1,000. The default is 1.
func WorkConcurrency(n int) WorkOption { return func(c *workConfig) { c.Concurrency = n } }

// WorkLease says how long the process may be frozen and keep its jobs. The default is 30 s.
// It does not bound how long a job may take.
func WorkLease(lease time.Duration) WorkOption { return func(c *workConfig) { c.Lease = lease } }

// WorkBackoff is how long a job waits after its first failure. That doubles with each
// further one, up to an hour. The default is 1 s.
func WorkBackoff(first time.Duration) WorkOption { return func(c *workConfig) { c.Backoff = first } }

// WorkUntilDrained has Work return nil once no job of the queue is ready, delayed or running.
func WorkUntilDrained() WorkOption { return func(c *workConfig) { c.Drain = true } }

// WorkUntil has Work take no more jobs once stop is closed, and return nil when those that it has are finished.
func WorkUntil(stop <-chan struct{}) WorkOption { return func(c *workConfig) { c.Finish = stop } }

// Work runs the queue's jobs, beside any other workers in any process.
//
// The ops that handle returns commit with the job's completion, so they apply exactly
// once. All else that it does happens at least once. An error, a panic or ops that are
// refused fail the attempt. Its context ends if the job is cancelled or given to another
// worker, and writes made with it are then ErrFenced.
//
// When ctx ends or the DB closes, so do the handlers' contexts. Work waits for them, hands back
// the jobs that they did not complete, without counting those attempts, and returns that error.
func (q *Queue[T]) Work(ctx context.Context, handle func(ctx context.Context, job Job[T]) ([]Op, error), options ...WorkOption) error {
	config := workConfig{jobs.DefaultOptions}
	config.Upkeep = upkeep.Run
	for _, option := range options {
		option(&config)
	}
	return jobs.Work(ctx, q.db.member, q.name, config.Options, func(ctx context.Context, stored *protocol.Job) (ops []Op, result json.RawMessage, err error) {
		job, err := q.decode(stored)
		if job.outcome = &result; err == nil {
			ops, err = handle(ctx, job)
		}
		return ops, result, err
	})
}

// WithClaim fences the commits that are made with the returned context to the database at path,
// as a handler's are. It is for a process that works for one, and was told the job's ID and Claim.
func WithClaim(ctx context.Context, path string, job, claim int64) context.Context {
	return member.WithFence(ctx, path, protocol.ClaimFence(job, claim))
}
