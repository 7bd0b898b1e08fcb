package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"time"
)

// The pause before each job is above River's cooldown of 100 ms, within which it would not
// announce the job. Its random part spreads the jobs evenly over the peers' poll intervals.
const (
	leastPause  = 110 * time.Millisecond
	randomPause = 100 * time.Millisecond
)

func measureLatency(ctx context.Context, c config) error {
	fmt.Printf("From adding to the handler's start in another, idle process, at the defaults (%d jobs)\n", c.Runs*c.Samples)
	delays := map[system][]time.Duration{}
	for run := range c.Runs {
		for _, s := range systems {
			more, err := latencies(ctx, c, s, filepath.Join(c.Dir, fmt.Sprintf("latency-%s-%d.db", s, run)))
			if err != nil {
				return err
			}
			delays[s] = append(delays[s], more...)
		}
	}
	for _, s := range systems {
		fmt.Printf("  %-7s median %6.2f ms   worst %6.2f ms\n", s, milliseconds(median(delays[s])), milliseconds(slices.Max(delays[s])))
	}
	better := min(median(delays[systemGoqite]), median(delays[systemRiver]))
	fmt.Printf("  hostd / better peer: %.3f\n", median(delays[systemHostd]).Seconds()/better.Seconds())
	return nil
}

// latencies adds jobs one by one, and returns how long each took to start in a child.
func latencies(ctx context.Context, c config, s system, path string) ([]time.Duration, error) {
	if err := s.create(ctx, path); err != nil {
		return nil, err
	}
	worker, err := startChild(ctx, order{roleIdleWorker, s, path, c})
	if err != nil {
		return nil, err
	}
	defer worker.kill()
	q, err := s.open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer q.close()
	var delays []time.Duration
	for range 1 + c.Samples {
		time.Sleep(leastPause + rand.N(randomPause))
		if err := q.add(ctx, newJob()); err != nil {
			return nil, err
		}
		delay, err := worker.read()
		if err != nil {
			return nil, err
		}
		delays = append(delays, time.Duration(delay))
	}
	return delays[1:], nil // the first may have waited for the worker to start
}

func runIdleWorker(ctx context.Context, q queue) error {
	return q.work(ctx, tuning{}, func(j job) { fmt.Println(time.Now().UnixNano() - j.Added) })
}
