package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/hostd/hostd"
)

type task struct {
	Title  string   `json:"title"`
	Labels []string `json:"labels"`
	State  string   `json:"state"`
	Urgent bool     `json:"urgent"`
	Owner  string   `json:"owner,omitempty"`
}

type tracker struct {
	db    *hostd.DB
	tasks *hostd.Collection[task]
	user  string
	out   io.Writer
}

func newTracker(ctx context.Context, db *hostd.DB, user string, out io.Writer) (*tracker, error) {
	tasks := hostd.NewCollection[task](db, "tasks")
	for _, fields := range []string{"state, urgent desc", "each(labels)", "words(title)"} {
		if _, err := tasks.AddIndex(ctx, hostd.Index{Fields: fields}); err != nil {
			return nil, err
		}
	}
	for _, name := range []string{"tasks", "people"} { // all that a change may write
		if err := hostd.NewCollection[struct{}](db, name).KeepHistory(ctx, hostd.Retention{Age: undoable}); err != nil {
			return nil, err
		}
	}
	return &tracker{db, tasks, user, out}, nil
}

func (t *tracker) show(key string, task task) {
	fmt.Fprintf(t.out, "%s  %-5s  %q  %q\n", key, task.State, task.Title, task.Labels)
}

func (t *tracker) add(ctx context.Context, title string, labels []string) error {
	added := task{Title: title, Labels: labels, State: "ready", Urgent: slices.Contains(labels, "urgent")}
	key, err := t.tasks.Add(ctx, added)
	if err == nil {
		t.show(key, added)
	}
	return err
}

func (t *tracker) list(ctx context.Context, where, arg string) error {
	for row, err := range t.tasks.Query(ctx, hostd.Query{Where: where, Args: []any{arg}, OrderBy: "title collate 'en-u-kn'"}) {
		if err != nil {
			return err
		}
		t.show(row.Key, row.Value)
	}
	return nil
}

// claim takes the oldest of the most urgent tasks, as ties go by key and keys sort by time.
func (t *tracker) claim(ctx context.Context, who string) error {
	next := hostd.Query{Where: "state = 'ready'", OrderBy: "urgent desc", Limit: new(1)}
	claimed, err := t.tasks.UpdateQuery(ctx, next, map[string]string{"state": "taken", "owner": who})
	if err != nil {
		return err
	} else if len(claimed) == 0 {
		return errors.New("no task is ready")
	}
	t.show(claimed[0].Key, claimed[0].Value)
	return nil
}

// finish credits the task's owner, once. The task then stays on the board for a week.
func (t *tracker) finish(ctx context.Context, key string) error {
	return t.db.Tx(ctx, func(tx *hostd.Tx) error {
		tasks := t.tasks.In(tx)
		row, err := tasks.Get(ctx, key)
		if err != nil {
			return err
		} else if row.Value.State != "taken" {
			return fmt.Errorf("the task is %s, not taken", row.Value.State)
		}
		if _, err := tasks.Patch(ctx, key, map[string]string{"state": "done"}, hostd.WithTTL(7*24*time.Hour)); err != nil {
			return err
		}
		_, err = tx.Apply(ctx, hostd.Incr("people", row.Value.Owner, "done", 1))
		return err
	})
}

// board prints the number of tasks in each state, whenever any process changes that.
func (t *tracker) board(ctx context.Context) error {
	type column struct {
		State string
		N     int
	}
	var columns []hostd.Row[column]
	byState := hostd.Query{GroupBy: "state", Select: "count() as n"}
	for update, err := range hostd.NewCollection[column](t.db, "tasks").Live(ctx, byState) {
		if err != nil {
			return err
		}
		columns = update.Apply(columns)
		var line []string
		for _, c := range columns {
			line = append(line, fmt.Sprintf("%s: %d", c.Value.State, c.Value.N))
		}
		fmt.Fprintln(t.out, strings.Join(line, "  "))
	}
	return nil
}
