// Command pool hashes files, with as many worker processes as you start.
//
//	pool add FILE...
//	pool work
//	pool sums
//
// At the first Ctrl-C a worker finishes the files that it has begun. At the second it hands them back.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"

	"github.com/hostd/hostd"
)

func main() {
	ctx, finish := interrupts()
	if err := run(ctx, finish, "pool.db", os.Args[1:], os.Stdout); err != nil && !errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, "pool:", err)
		os.Exit(1)
	}
}

// interrupts returns a channel that closes at the first Ctrl-C, and a context that ends at the second.
func interrupts() (context.Context, <-chan struct{}) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt)
	ctx, cancel := context.WithCancel(context.Background())
	finish := make(chan struct{})
	go func() {
		<-signals
		close(finish)
		fmt.Fprintln(os.Stderr, "pool: finishing; press Ctrl-C again to stop now")
		<-signals
		signal.Stop(signals)
		cancel()
	}()
	return ctx, finish
}

var errUsage = errors.New("say add FILE..., work or sums")

func run(ctx context.Context, finish <-chan struct{}, path string, args []string, out io.Writer) error {
	if len(args) == 0 || (args[0] == "add") != (len(args) > 1) {
		return errUsage
	}
	db, err := hostd.Open(ctx, path)
	if err != nil {
		return err
	}
	defer db.Close()
	p := newPool(db, out)
	switch args[0] {
	case "add":
		return p.add(ctx, args[1:])
	case "work":
		return p.work(ctx, finish)
	case "sums":
		return p.sums(ctx)
	}
	return errUsage
}
