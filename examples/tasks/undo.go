package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/hostd/hostd"
)

// undoable is how long a change can be taken back.
const undoable = 7 * 24 * time.Hour

// undo takes back the user's last change that still stands, so each call goes one further back.
// The collection undone has a row for each change that was taken back, written by that same commit.
func (t *tracker) undo(ctx context.Context) error {
	last, err := t.lastChange(ctx)
	if err != nil {
		return err
	} else if last.Version == 0 {
		return fmt.Errorf("%s has nothing to undo", t.user)
	}
	mark := hostd.Insert("undone", strconv.FormatInt(last.Version, 10), struct{}{})
	mark.TTLMs = new(2 * undoable.Milliseconds())
	_, err = t.db.Commit(ctx, []hostd.Op{mark, hostd.Undo(last.Version)})
	switch {
	case errors.Is(err, hostd.ErrExists): // the same user was quicker, in another terminal
		return t.undo(ctx)
	case errors.Is(err, hostd.ErrUndoConflict):
		return fmt.Errorf("your last change stays, as somebody else has worked on %s since", last.Key)
	case err != nil:
		return err
	case last.Old == nil:
		fmt.Fprintf(t.out, "%s  removed\n", last.Key)
	default:
		t.show(last.Key, *last.Old)
	}
	return nil
}

// lastChange returns the zero revision if there is none.
func (t *tracker) lastChange(ctx context.Context) (last hostd.Revision[task], err error) {
	var own []hostd.Revision[task]
	for revision, err := range t.tasks.History(ctx, "") {
		if err != nil {
			return last, err
		} else if revision.By == t.user {
			own = append(own, revision)
		}
	}
	passed := map[string]bool{} // the versions that were undone, and those of the undos
	for row, err := range hostd.NewCollection[struct{}](t.db, "undone").All(ctx) {
		if err != nil {
			return last, err
		}
		passed[row.Key], passed[strconv.FormatInt(row.Version, 10)] = true, true
	}
	for _, revision := range own {
		if !passed[strconv.FormatInt(revision.Version, 10)] {
			last = revision
		}
	}
	return last, nil
}
