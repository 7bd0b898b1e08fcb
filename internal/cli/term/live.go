package term

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"encoding/json"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/wait"
)

// LiveTable shows the result of a live query. It draws apart from the updates, so
// that a burst of them is one redraw.
type LiveTable struct {
	out     *Output
	title   string
	query   hostd.Query
	changed wait.Signal

	mu      sync.Mutex // guards the fields below
	rows    []hostd.Row[json.RawMessage]
	version int64
	err     error // of the last redraw
}

// NewLiveTable returns an empty table for the rows of q.
func NewLiveTable(out *Output, title string, q hostd.Query) *LiveTable {
	return &LiveTable{out: out, title: title, query: q, changed: wait.NewSignal()}
}

// Update applies an update, and returns the error of the last redraw.
func (t *LiveTable) Update(update hostd.Update[json.RawMessage]) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rows, t.version = update.Apply(t.rows), update.Version
	t.changed.Notify()
	return t.err
}

// Draw redraws after each update and each signal on resized, until ctx ends.
// Nothing else may use the output meanwhile.
func (t *LiveTable) Draw(ctx context.Context, resized <-chan os.Signal) {
	const frame = 40 * time.Millisecond
	for {
		select {
		case <-t.changed:
		case <-resized:
		case <-ctx.Done():
			return
		}
		t.mu.Lock()
		rows, version := t.rows, t.version
		t.mu.Unlock()
		width, height := t.out.Size()
		shown := rows[:min(len(rows), max(height-3, 1))]
		count := Plural(len(rows), "row")
		if len(shown) < len(rows) {
			count = fmt.Sprintf("%d of %s", len(shown), count)
		}
		status := Clip(fmt.Sprintf("%s: %s at version %d; Ctrl-C quits", t.title, count, version), width)
		err := t.out.Redraw(append(t.out.TableLines(t.out.RowTable(shown, t.query)), status))
		t.mu.Lock()
		t.err = err
		t.mu.Unlock()
		time.Sleep(frame)
	}
}
