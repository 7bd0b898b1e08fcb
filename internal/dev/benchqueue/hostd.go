package main

import (
	"context"

	"github.com/hostd/hostd"
)

const queueName = "jobs"

type hostdQueue struct {
	db   *hostd.DB
	jobs *hostd.Queue[job]
}

func openHostd(ctx context.Context, path string) (*hostdQueue, error) {
	db, err := hostd.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	return &hostdQueue{db, hostd.NewQueue[job](db, queueName)}, nil
}

func (q *hostdQueue) create(context.Context) error { return nil }

func (q *hostdQueue) add(ctx context.Context, j job) error {
	_, err := q.jobs.Add(ctx, j)
	return err
}

func (q *hostdQueue) work(ctx context.Context, t tuning, handle func(job)) error {
	var options []hostd.WorkOption
	if t.concurrency != 0 {
		options = append(options, hostd.WorkConcurrency(t.concurrency))
	}
	return q.jobs.Work(ctx, func(_ context.Context, j hostd.Job[job]) ([]hostd.Op, error) {
		handle(j.Value)
		return nil, nil
	}, options...)
}

func (q *hostdQueue) unfinished(ctx context.Context) (int64, error) {
	stats, err := q.jobs.Stats(ctx)
	return stats.Ready + stats.Delayed + stats.Running, err
}

func (q *hostdQueue) close() error { return q.db.Close() }
