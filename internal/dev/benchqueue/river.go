package main

import (
	"cmp"
	"context"
	"database/sql"
	"log/slog"
	"os"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
)

// Kind makes a job one of River's.
func (job) Kind() string { return "job" }

// River logs to standard output by default, where a child gives its answers.
var riverLogger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))

type riverQueue struct {
	pool  *sql.DB
	adder *river.Client[*sql.Tx]
}

func openRiver(path string) (*riverQueue, error) {
	pool, err := openPool(path)
	if err != nil {
		return nil, err
	}
	adder, err := river.NewClient(riversqlite.New(pool), &river.Config{Logger: riverLogger})
	return &riverQueue{pool, adder}, err
}

func (q *riverQueue) create(ctx context.Context) error {
	migrator, err := rivermigrate.New(riversqlite.New(q.pool), &rivermigrate.Config{Logger: riverLogger})
	if err != nil {
		return err
	}
	_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	return err
}

func (q *riverQueue) add(ctx context.Context, j job) error {
	_, err := q.adder.Insert(ctx, j, nil)
	return err
}

func (q *riverQueue) work(ctx context.Context, t tuning, handle func(job)) error {
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, j *river.Job[job]) error {
		handle(j.Args)
		return nil
	}))
	config := &river.Config{
		Logger:            riverLogger,
		Workers:           workers,
		Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: cmp.Or(t.concurrency, 1)}}, // it has no default
		FetchPollInterval: t.poll,
	}
	if t.poll != 0 {
		config.FetchCooldown = river.FetchCooldownMin // its docs say that this limits throughput
	}
	client, err := river.NewClient(riversqlite.New(q.pool), config)
	if err != nil {
		return err
	}
	if err := client.Start(ctx); err != nil {
		return err
	}
	<-client.Stopped()
	return ctx.Err()
}

func (q *riverQueue) unfinished(ctx context.Context) (n int64, err error) {
	err = q.pool.QueryRowContext(ctx, `SELECT count(*) FROM river_job WHERE state != 'completed'`).Scan(&n)
	return n, err
}

func (q *riverQueue) close() error { return q.pool.Close() }
