package main

import (
	"context"
	"database/sql"
	_ "embed"
	"encoding/json"

	"maragu.dev/goqite"
	"maragu.dev/goqite/jobs"
)

//go:embed goqite.sql
var goqiteSchema string

type goqiteQueue struct {
	pool     *sql.DB
	messages *goqite.Queue
}

func openGoqite(path string) (*goqiteQueue, error) {
	pool, err := openPool(path)
	if err != nil {
		return nil, err
	}
	return &goqiteQueue{pool, goqite.New(goqite.NewOpts{DB: pool, Name: queueName})}, nil
}

func (q *goqiteQueue) create(ctx context.Context) error {
	_, err := q.pool.ExecContext(ctx, goqiteSchema)
	return err
}

func (q *goqiteQueue) add(ctx context.Context, j job) error {
	body, err := json.Marshal(j)
	if err != nil {
		return err
	}
	_, err = jobs.Create(ctx, q.messages, "job", goqite.Message{Body: body})
	return err
}

func (q *goqiteQueue) work(ctx context.Context, t tuning, handle func(job)) error {
	runner := jobs.NewRunner(jobs.NewRunnerOpts{Queue: q.messages, Limit: t.concurrency, PollInterval: t.poll})
	runner.Register("job", func(_ context.Context, body []byte) error {
		var j job
		if err := json.Unmarshal(body, &j); err != nil {
			return err
		}
		handle(j)
		return nil
	})
	runner.Start(ctx)
	return ctx.Err()
}

func (q *goqiteQueue) unfinished(ctx context.Context) (n int64, err error) {
	err = q.pool.QueryRowContext(ctx, `SELECT count(*) FROM goqite`).Scan(&n)
	return n, err
}

func (q *goqiteQueue) close() error { return q.pool.Close() }
