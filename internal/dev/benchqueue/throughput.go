package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"
)

const warmUp = time.Second

// Adders that ran freely would take SQLite's write lock from the peers' workers, for jobs that never
// count. So an adder takes a byte from a pipe for each job, and a handler puts one back.
const (
	takeDescriptor = 3
	giveDescriptor = 4
	maxBacklog     = 16 << 10 // what a pipe is sure to hold
)

func measureThroughput(ctx context.Context, c config) error {
	fmt.Printf("Jobs a second, with %d adders and %d workers that run %d at a time\n", c.Adders, c.Workers, c.Concurrency)
	rates := map[system][]float64{}
	for run := range c.Runs {
		for _, s := range systems {
			rate, err := throughput(ctx, c, s, filepath.Join(c.Dir, fmt.Sprintf("throughput-%s-%d.db", s, run)))
			if err != nil {
				return err
			}
			rates[s] = append(rates[s], rate)
		}
	}
	for _, s := range systems {
		fmt.Printf("  %-7s median %6.0f   runs %.0f\n", s, median(rates[s]), rates[s])
	}
	better := max(median(rates[systemGoqite]), median(rates[systemRiver]))
	fmt.Printf("  hostd / better peer: %.2f\n", median(rates[systemHostd])/better)
	return nil
}

// throughput returns the jobs that were completed in a second of one run.
func throughput(ctx context.Context, c config, s system, path string) (float64, error) {
	if err := s.create(ctx, path); err != nil {
		return 0, err
	}
	take, give, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer take.Close()
	defer give.Close()
	var children []*child
	for _, r := range append(slices.Repeat([]role{roleWorker}, c.Workers), slices.Repeat([]role{roleAdder}, c.Adders)...) {
		started, err := startChild(ctx, order{r, s, path, c}, take, give)
		if err != nil {
			return 0, err
		}
		defer started.kill()
		children = append(children, started)
	}
	q, err := s.open(ctx, path)
	if err != nil {
		return 0, err
	}
	defer q.close()
	if _, err := give.Write(make([]byte, c.Backlog)); err != nil {
		return 0, err
	}

	time.Sleep(warmUp)
	before, err := completed(ctx, q, children)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	time.Sleep(c.Duration)
	after, err := completed(ctx, q, children)
	return float64(after-before) / time.Since(start).Seconds(), err
}

// completed counts the jobs that were added, less those that the database has as unfinished.
func completed(ctx context.Context, q queue, children []*child) (int64, error) {
	var added int64
	for _, c := range children {
		n, err := c.added()
		if err != nil {
			return 0, err
		}
		added += n
	}
	unfinished, err := q.unfinished(ctx)
	return added - unfinished, err
}

func runAdder(ctx context.Context, q queue, added *atomic.Int64) error {
	take, token := os.NewFile(takeDescriptor, "take"), make([]byte, 1)
	for {
		if _, err := take.Read(token); err != nil {
			return err
		}
		if err := q.add(ctx, newJob()); err != nil {
			return err
		}
		added.Add(1)
	}
}

func runWorker(ctx context.Context, q queue, c config) error {
	give := os.NewFile(giveDescriptor, "give")
	return q.work(ctx, tuning{c.Concurrency, c.Poll}, func(job) { _, _ = give.Write([]byte{0}) })
}
