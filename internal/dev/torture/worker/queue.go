//go:build !hostd_release

package main

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/dev/torture/orders"
)

const (
	// lease must run out within a stop, which lasts about a second.
	lease = 300 * time.Millisecond

	insertProgress = `INSERT INTO progress SELECT ?, state = 'running' AND claim = ? FROM hostd_jobs WHERE id = ?`
)

func (w *worker) enqueue(ctx context.Context, o orders.Order) error {
	queue, neverDead := hostd.NewQueue[int64](w.db, orders.Queue), hostd.JobAttempts(1000)
	if !o.InTransaction {
		_, err := queue.Add(ctx, o.Tag, neverDead)
		return err
	}
	return w.inTransaction(ctx, func(tx *sql.Tx) error {
		if _, err := queue.AddTx(ctx, tx, o.Tag, neverDead); err != nil || o.RollBack {
			return err
		}
		return tx.Commit()
	})
}

// workQueue has a handler that behaves badly: it ignores the end of its context, and
// the refusal of its own write. Only the fence keeps it in check.
func (w *worker) workQueue(ctx context.Context) error {
	err := hostd.NewQueue[int64](w.db, orders.Queue).Work(ctx, func(claimed context.Context, job hostd.Job[int64]) ([]hostd.Op, error) {
		time.Sleep(pace) // so that faults find it at work
		_, err := w.db.Commit(context.WithoutCancel(claimed), []hostd.Op{hostd.SQL(insertProgress, job.Value, job.Claim, job.ID)})
		w.say(orders.Report{Topic: orders.Worked, Tag: job.Value}, err)
		ops := []hostd.Op{hostd.SQL(orders.AddEffect, job.Value)}
		if job.Attempt == 1 && job.ID%10 == 0 {
			return ops, errors.New("a failure on purpose")
		}
		return ops, nil
	}, hostd.WorkConcurrency(3), hostd.WorkLease(lease), hostd.WorkBackoff(pace))
	if ctx.Err() != nil {
		return nil //nolint:nilerr // it was told to rest
	}
	return err
}
