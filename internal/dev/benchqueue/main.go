// Command benchqueue measures hostd's work queues beside goqite and River. scripts/bench-queue runs it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"
)

// config holds the flags. Each child process is given a copy.
type config struct {
	Dir                          string
	Runs                         int
	Duration, Poll               time.Duration
	Adders, Workers, Concurrency int
	Backlog, Samples, Waiting    int
}

var measures = map[string]func(context.Context, config) error{
	"throughput": measureThroughput,
	"latency":    measureLatency,
	"claim":      measureClaim,
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	if encoded := os.Getenv(orderVariable); encoded != "" {
		err = runChild(ctx, encoded)
	} else {
		err = run(ctx)
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "benchqueue:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	var c config
	only := flag.String("only", "throughput,latency,claim", "the measures to take")
	flag.IntVar(&c.Runs, "runs", 3, "runs of each measure")
	flag.DurationVar(&c.Duration, "duration", 3*time.Second, "throughput: how long a run counts, after its warm-up")
	flag.DurationVar(&c.Poll, "poll", 10*time.Millisecond, "throughput: the peers' poll interval")
	flag.IntVar(&c.Adders, "adders", 4, "throughput: processes that add")
	flag.IntVar(&c.Workers, "workers", 4, "throughput: processes that work")
	flag.IntVar(&c.Concurrency, "concurrency", 8, "throughput: jobs at a time in each worker")
	flag.IntVar(&c.Backlog, "backlog", 128, "throughput: how many jobs the adders may be ahead of the workers")
	flag.IntVar(&c.Samples, "samples", 15, "latency: jobs in a run")
	flag.IntVar(&c.Waiting, "waiting", 1_000_000, "claim: jobs in the long queue")
	flag.Parse()
	if min(c.Runs, c.Adders, c.Workers, c.Concurrency, c.Backlog, c.Samples) < 1 || min(c.Duration, c.Poll) <= 0 {
		return errors.New("counts and durations must be above zero")
	} else if c.Backlog > maxBacklog || c.Waiting < shortQueue {
		return fmt.Errorf("-backlog is at most %d, and -waiting at least %d", maxBacklog, shortQueue)
	}
	names := strings.Split(*only, ",")
	for _, name := range names {
		if measures[name] == nil {
			return fmt.Errorf("there is no measure %q: say throughput, latency or claim", name)
		}
	}
	if c.Dir, err = os.MkdirTemp("", "benchqueue"); err != nil {
		return err
	}
	defer os.RemoveAll(c.Dir)
	for _, name := range names {
		if err := measures[name](ctx, c); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func median[T float64 | time.Duration](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
