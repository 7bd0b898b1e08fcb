package main

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// throughput is how fast the server confirms commits while every machine writes all the time.
type throughput struct {
	perSecond float64
	// queued is the mean number of the server's connections that wait for a lock, as submits do for their
	// scope's. Near zero, that lock is not the limit. A holder that is short of CPU raises it too.
	queued float64
}

// throughput has each machine make burst commits and wait until they are confirmed, again and again.
// The time runs until the last burst that began within length is confirmed.
func (f *fleet) throughput(ctx context.Context, burst int, length time.Duration) (throughput, error) {
	ctx, cancel := context.WithTimeout(ctx, length+patience)
	defer cancel()
	var found throughput
	written, sampled := make(chan struct{}), make(chan error, 1)
	go func() {
		var err error
		found.queued, err = f.meanQueued(ctx, written)
		sampled <- err
	}()
	before, start := f.commits(), time.Now()
	err := f.each(ctx, func(ctx context.Context, m *machine) error {
		for {
			if err := m.write(ctx, burst, time.Now()); err != nil {
				return err
			}
			if err := m.db.WaitConfirmed(ctx, m.version); err != nil || time.Since(start) >= length {
				return err
			}
		}
	})
	found.perSecond = float64(f.commits()-before) / time.Since(start).Seconds()
	close(written)
	if err := cmp.Or(err, <-sampled); err != nil {
		return found, err
	}
	return found, f.settle(ctx)
}

// meanQueued samples the connections that wait for a lock, until done is closed.
func (f *fleet) meanQueued(ctx context.Context, done <-chan struct{}) (mean float64, err error) {
	const interval = 100 * time.Millisecond
	err = withConn(ctx, f.address, func(conn *pgx.Conn) error {
		for samples, sum := 1, 0; ; samples++ {
			var queued int
			if err := conn.QueryRow(ctx, "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'").Scan(&queued); err != nil {
				return err
			}
			sum += queued
			mean = float64(sum) / float64(samples)
			select {
			case <-done:
				return nil
			case <-time.After(interval):
			}
		}
	})
	return mean, err
}
