// Command benchsync measures a fleet of machines that sync through one
// PostgreSQL server, which it starts, and prints a Markdown table.
//
// A machine is a file and a postgres.Upstream of its own. All of them run in
// this process, so they share its cores and its disk with the server.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"time"
)

// plan is what to measure.
type plan struct {
	size
	duration time.Duration // of each measure of throughput; that of the delay takes twice as long
	rate     float64       // commits a second of each machine, while the delay is measured
	burst    int           // commits that a machine makes before it waits for the server
	outage   time.Duration
	backlog  int // commits of each machine during the outage
}

// size is that of a fleet.
type size struct{ machines, scopes int }

func (s size) String() string {
	if s.scopes == 1 {
		return fmt.Sprintf("%d machines, 1 scope", s.machines)
	}
	return fmt.Sprintf("%d machines, %d scopes", s.machines, s.scopes)
}

// tenth keeps two machines in each scope, or a commit would have nowhere to go.
func (s size) tenth() size {
	scopes := max(s.scopes/10, 1)
	return size{max(s.machines/10, 2*scopes), scopes}
}

// figures are what one fleet has measured.
type figures struct {
	size
	delay        delay
	recovery     recovery
	single, bulk throughput // with one commit at a time, and with bursts
}

func main() {
	log.SetFlags(log.Ltime)
	var p plan
	flag.IntVar(&p.machines, "machines", 100, "machines in the fleet")
	flag.IntVar(&p.scopes, "scopes", 10, "scopes that they are spread over")
	flag.DurationVar(&p.duration, "duration", 5*time.Second, "length of each measure of throughput; that of the delay is twice as long")
	flag.Float64Var(&p.rate, "rate", 1, "commits a second of each machine, while the delay is measured")
	flag.IntVar(&p.burst, "burst", 20, "commits that a machine makes before it waits for the server")
	flag.DurationVar(&p.outage, "outage", 10*time.Second, "how long the server is down")
	flag.IntVar(&p.backlog, "backlog", 100, "commits of each machine during the outage")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, p, os.Stdout)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, p plan, out io.Writer) error {
	if p.scopes < 1 || p.machines < 2*p.scopes {
		return errors.New("each scope needs at least two machines")
	} else if p.duration <= 0 || p.rate <= 0 || p.burst < 1 || p.backlog < 1 {
		return errors.New("-duration, -rate, -burst and -backlog must be above zero")
	}
	server, err := startServer(p.machines)
	if err != nil {
		return err
	}
	defer server.Remove()
	r := report{plan: p}
	if r.server, err = server.describe(ctx); err != nil {
		return err
	}
	if r.tenth, err = measure(ctx, server, p, p.tenth(), measureArrival, measureThroughput); err != nil {
		return err
	}
	if r.full, err = measure(ctx, server, p, p.size, measureArrival, measureThroughput); err != nil {
		return err
	}
	if r.oneScope, err = measure(ctx, server, p, size{p.machines, 1}, measureThroughput); err != nil {
		return err
	}
	_, err = io.WriteString(out, r.markdown())
	return err
}

// step fills in some of a fleet's figures, and leaves the fleet in step.
type step func(context.Context, *fleet, plan, *figures) error

// measure takes a new fleet through the steps, and then checks its rows.
func measure(ctx context.Context, server *server, p plan, s size, steps ...step) (found figures, err error) {
	log.Printf("measuring %v", s)
	f, err := openFleet(ctx, server, s)
	if err != nil {
		return found, err
	}
	defer func() { err = errors.Join(err, f.close()) }()
	found.size = s
	for _, step := range steps {
		if err := step(ctx, f, p, &found); err != nil {
			return found, err
		}
	}
	return found, f.check(ctx)
}

// measureArrival comes first, while the scopes are small: a machine hashes all its rows when it reconnects.
func measureArrival(ctx context.Context, f *fleet, p plan, found *figures) (err error) {
	if found.delay, err = f.delay(ctx, p.rate, 2*p.duration); err != nil {
		return err
	}
	found.recovery, err = f.recovery(ctx, p.outage, p.backlog)
	return err
}

func measureThroughput(ctx context.Context, f *fleet, p plan, found *figures) (err error) {
	if found.single, err = f.throughput(ctx, 1, p.duration); err != nil {
		return err
	}
	found.bulk, err = f.throughput(ctx, p.burst, p.duration)
	return err
}
