package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/hostd/hostd"
)

// rowTable gives each top-level field a column. Where they do not all fit, it
// keeps those that q names and then the first.
func (o *output) rowTable(rows []rawRow, q hostd.Query) (header []string, cells [][]string) {
	const columnWidth = 11
	width, _ := o.size()
	var names []string
	seen, documents := map[string]bool{}, make([]map[string]string, len(rows))
	for i, row := range rows {
		documents[i] = map[string]string{}
		eachField(row.Value, func(name, text string) {
			if documents[i][name] = text; !seen[name] {
				seen[name], names = true, append(names, name)
			}
		})
	}
	hidden := 0
	if room := max(width/columnWidth-1, 2); len(names) > room {
		named := strings.FieldsFunc(q.OrderBy+" "+q.Where, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) })
		rank := func(name string) uint { return uint(slices.Index(named, name)) } // -1 sorts last
		slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })
		names, hidden = names[:room-1], len(names)-room+1
	}
	if header = append([]string{"KEY"}, names...); hidden > 0 {
		header = append(header, fmt.Sprintf("+%d more", hidden))
	}
	for i, row := range rows {
		line := []string{row.Key}
		for _, name := range names {
			line = append(line, documents[i][name])
		}
		cells = append(cells, line)
	}
	return header, cells
}

// eachField visits a document's fields in order: text bare, all else as JSON.
func eachField(document []byte, visit func(name, text string)) {
	dec := jsontext.NewDecoder(bytes.NewBuffer(document), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for _, err := dec.ReadToken(); err == nil && dec.PeekKind() == '"'; {
		token, _ := dec.ReadToken() // the next read fails too
		name := token.String()
		var value jsontext.Value
		if value, err = dec.ReadValue(); value.Kind() == '"' {
			value, _ = jsontext.AppendUnquote(nil, value)
		}
		visit(name, string(value))
	}
}

func (a *app) showLive(ctx context.Context, c *rawCollection, q hostd.Query) error {
	show := func(update hostd.Update[rawValue]) error { return cmp.Or(a.out.json(update), a.out.flush()) }
	if a.out.tables() {
		table := &liveTable{out: a.out, title: c.Name(), query: q, changed: make(chan struct{}, 1)}
		var drawing sync.WaitGroup
		defer drawing.Wait()
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		drawing.Go(func() { table.draw(ctx) })
		show = table.update
	}
	for update, err := range c.Live(ctx, q) {
		if err == nil {
			err = show(update)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// liveTable draws apart from the updates, so that a burst of them is one redraw.
type liveTable struct {
	out     *output
	title   string
	query   hostd.Query
	changed chan struct{}

	mu      sync.Mutex // guards the fields below
	rows    []rawRow
	version int64
	err     error // of the last redraw
}

func (t *liveTable) update(update hostd.Update[rawValue]) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rows, t.version = update.Apply(t.rows), update.Version
	select {
	case t.changed <- struct{}{}:
	default:
	}
	return t.err
}

func (t *liveTable) draw(ctx context.Context) {
	const frame = 40 * time.Millisecond
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH, syscall.SIGCONT)
	defer signal.Stop(resized)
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
		width, height := t.out.size()
		shown := rows[:min(len(rows), max(height-3, 1))]
		count := plural(len(rows), "row")
		if len(shown) < len(rows) {
			count = fmt.Sprintf("%d of %s", len(shown), count)
		}
		status := clip(fmt.Sprintf("%s: %s at version %d; Ctrl-C quits", t.title, count, version), width)
		err := t.out.redraw(append(t.out.tableLines(t.out.rowTable(shown, t.query)), status))
		t.mu.Lock()
		t.err = err
		t.mu.Unlock()
		time.Sleep(frame)
	}
}

func plural[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return itoa(n) + " " + noun + "s"
}
