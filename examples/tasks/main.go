// Command tasks is a task tracker that any number of processes can run at once.
//
//	tasks add TITLE [LABEL...]
//	tasks find WORD...
//	tasks label LABEL
//	tasks claim WHO
//	tasks done KEY
//	tasks undo
//	tasks board
//
// The user is $TASKS_USER, or else the one who is logged in.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"github.com/hostd/hostd"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, "tasks.db", cmp.Or(os.Getenv("TASKS_USER"), os.Getenv("USER"), "anonymous"), os.Args[1:], os.Stdout)
	if stop(); err != nil && !errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, "tasks:", err)
		os.Exit(1)
	}
}

var errUsage = errors.New("say add TITLE [LABEL...], find WORD..., label LABEL, claim WHO, done KEY, undo or board")

func run(ctx context.Context, path, user string, args []string, out io.Writer) error {
	if len(args) == 0 || (args[0] == "board" || args[0] == "undo") != (len(args) == 1) {
		return errUsage
	}
	db, err := hostd.Open(ctx, path, hostd.WithName(user)) // history tells changes apart by that name
	if err != nil {
		return err
	}
	defer db.Close()
	t, err := newTracker(ctx, db, user, out)
	if err != nil {
		return err
	}
	switch args[0] {
	case "add":
		return t.add(ctx, args[1], args[2:])
	case "find":
		return t.list(ctx, "matches(title, ?)", strings.Join(args[1:], " "))
	case "label":
		return t.list(ctx, "? in labels", args[1])
	case "claim":
		return t.claim(ctx, args[1])
	case "done":
		return t.finish(ctx, args[1])
	case "undo":
		return t.undo(ctx)
	case "board":
		return t.board(ctx)
	}
	return errUsage
}
