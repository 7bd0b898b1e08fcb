package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/dev/torture/orders"
)

// awaitQueue wants the living workers to finish every job, unless all of them are the release.
func (s *storm) awaitQueue() error {
	worked := false
	for i := range s.slots {
		m := s.slots[i].Load()
		worked = worked || !m.isRelease() && m.mode != orders.OneShot
	}
	return eventually(func() error {
		stats, err := hostd.NewQueue[int64](s.observer, orders.Queue).Stats(context.Background())
		if err == nil && worked && stats.Ready+stats.Delayed+stats.Running > 0 {
			return fmt.Errorf("after the faults, the queue is stuck at %+v", stats)
		}
		return err
	})
}

// finishQueue does the jobs that no member was left to do.
func (s *storm) finishQueue() error {
	ctx, cancel := context.WithTimeout(context.Background(), ample)
	defer cancel()
	return hostd.NewQueue[int64](s.observer, orders.Queue).Work(ctx, func(_ context.Context, job hostd.Job[int64]) ([]hostd.Op, error) {
		return []hostd.Op{hostd.SQL(orders.AddEffect, job.Value)}, nil
	}, hostd.WorkConcurrency(8), hostd.WorkUntilDrained())
}

// readQueue wants each tag to be one job, each job that is done to have one effect, and no other effects.
// A handler must not have written without its claim.
func (w *witness) readQueue(db *hostd.DB) error {
	effects := map[int64]int{}
	if err := eachRow(db, `SELECT tag FROM effects`, func(row *sql.Rows) error {
		var tag int64
		err := row.Scan(&tag)
		effects[tag]++
		return err
	}); err != nil {
		return err
	}
	for job, err := range hostd.NewQueue[int64](db, orders.Queue).List(context.Background(), "", 0) {
		switch tag := job.Value; {
		case err != nil:
			return err
		case w.queued[tag] != 0:
			return fmt.Errorf("enqueue %d was applied twice", tag)
		case job.State != hostd.JobDone || effects[tag] != 1:
			return fmt.Errorf("the queued job %d is %s, and has committed its effect %d times", job.ID, job.State, effects[tag])
		}
		w.queued[job.Value] = job.Attempt
	}
	if len(effects) != len(w.queued) {
		return fmt.Errorf("%d tags have effects, and the queue has %d", len(effects), len(w.queued))
	}
	return eachRow(db, `SELECT tag FROM progress WHERE NOT claimed`, func(row *sql.Rows) error {
		var tag int64
		err := row.Scan(&tag)
		return errors.Join(err, fmt.Errorf("a handler of %d wrote after it had lost its claim", tag))
	})
}

// checkHandlers wants their own writes to have failed for no reason but the fence.
func (s *storm) checkHandlers(m *member) error {
	for _, r := range m.reports(orders.Worked) {
		switch {
		case r.Err == nil:
			s.tally["queue: handlers' writes acknowledged"]++
		case errors.Is(r.Err, hostd.ErrFenced):
			s.tally["queue: handlers' writes fenced"]++
		default:
			return fmt.Errorf("the write of the handler of %d failed: %w", r.Tag, r.Err)
		}
	}
	return nil
}

func (s *storm) tallyQueue(w *witness) {
	for _, attempts := range w.queued {
		s.tally["queue: jobs, each with one effect"]++
		s.tally["queue: attempts after the first"] += attempts - 1
	}
}
