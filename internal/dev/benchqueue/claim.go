package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/hostd/hostd"
)

const (
	shortQueue    = 1000
	roundsPerRun  = 5
	jobsPerRound  = 200
	jobsPerCommit = 10_000
)

// measureClaim takes turns between the two queues, so that both meet the same noise.
func measureClaim(ctx context.Context, c config) error {
	fmt.Println("Time to claim and complete a job, one at a time, in hostd")
	lengths := []int{shortQueue, c.Waiting}
	times := make([][]time.Duration, len(lengths))
	for range c.Runs * roundsPerRun {
		for i, length := range lengths {
			perJob, err := claimRound(ctx, c, filepath.Join(c.Dir, fmt.Sprintf("claim-%d.db", i)), length)
			if err != nil {
				return err
			}
			times[i] = append(times[i], perJob)
		}
	}
	for i, length := range lengths {
		fmt.Printf("  %7d waiting   median %.3f ms\n", length, milliseconds(median(times[i])))
	}
	fmt.Printf("  long / short: %.2f\n", median(times[1]).Seconds()/median(times[0]).Seconds())
	return nil
}

// claimRound returns the time that a new process takes for each job, in a queue of that length.
func claimRound(ctx context.Context, c config, path string, length int) (time.Duration, error) {
	if err := fill(ctx, path, length); err != nil {
		return 0, err
	}
	claimer, err := startChild(ctx, order{roleClaimer, systemHostd, path, c})
	if err != nil {
		return 0, err
	}
	perJob, err := claimer.read()
	if err != nil {
		claimer.kill()
		return 0, err
	}
	return time.Duration(perJob), claimer.cmd.Wait()
}

// fill adds jobs until the queue has that length.
func fill(ctx context.Context, path string, length int) error {
	q, err := openHostd(ctx, path)
	if err != nil {
		return err
	}
	defer q.close()
	have, err := q.unfinished(ctx)
	if err != nil {
		return err
	}
	for missing := length - int(have); missing > 0; missing -= jobsPerCommit {
		ops := slices.Repeat([]hostd.Op{hostd.Enqueue(queueName, newJob())}, min(missing, jobsPerCommit))
		if _, err := q.db.Commit(ctx, ops); err != nil {
			return err
		}
	}
	return nil
}

// runClaimer prints the mean time from the start of one handler to that of the next.
func runClaimer(ctx context.Context, q queue) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var starts []time.Time
	err := q.work(ctx, tuning{concurrency: 1}, func(job) {
		if starts = append(starts, time.Now()); len(starts) > jobsPerRound {
			stop()
		}
	})
	if len(starts) <= jobsPerRound {
		return err
	}
	fmt.Println(starts[jobsPerRound].Sub(starts[0]).Nanoseconds() / jobsPerRound)
	return nil
}
