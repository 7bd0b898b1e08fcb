package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/hostd/hostd"
)

// A chunk holds the writer for some milliseconds, which other writers hardly notice.
const (
	chunkRows  = 1000
	chunkBytes = 1 << 20
)

// loader commits an import in chunks, and counts what has landed.
type loader struct {
	app      *app
	db       *hostd.DB
	options  []hostd.CommitOption
	progress *progress
	total    int64 // 0 if unknown
	// keysAreNew spares the look for rows that a chunk replaces.
	keysAreNew bool

	chunk     []hostd.Op // all of one collection
	bytes     int
	chunkLine int // of the chunk's last record, or 0

	landed, replaced int64
	landedLine       int
}

func (a *app) newLoader() *loader {
	return &loader{app: a, progress: &progress{enabled: term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb", next: time.Now().Add(progressPause)}}
}

// add adds the ops of one record, which stay in one commit.
func (l *loader) add(ctx context.Context, line int, ops ...hostd.Op) error {
	for _, op := range ops {
		l.chunk, l.bytes, l.chunkLine = append(l.chunk, op), l.bytes+len(op.Key)+len(op.Value), line
	}
	if len(l.chunk) < chunkRows && l.bytes < chunkBytes {
		return nil
	}
	return l.flush(ctx)
}

func (l *loader) flush(ctx context.Context) error {
	if len(l.chunk) == 0 {
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	// An interrupt lets the chunk finish, so that the count of landed rows is certain.
	ctx, cancel := l.app.bounded(context.WithoutCancel(ctx))
	defer cancel()
	var keys []string
	distinct := map[string]bool{}
	for _, op := range l.chunk {
		if op.Kind == hostd.OpPut {
			keys, distinct[op.Key] = append(keys, op.Key), true
		}
	}
	var existing int64
	var err error
	if !l.keysAreNew {
		existing, err = rawRows(l.db, l.chunk[0].Collection).Count(ctx, "$key in ?", keys)
	}
	if err == nil {
		_, err = l.db.Commit(ctx, l.chunk, l.options...)
	}
	if err != nil {
		return err
	}
	l.landed, l.landedLine = l.landed+int64(len(keys)), l.chunkLine
	l.replaced += existing + int64(len(keys)-len(distinct))
	l.chunk, l.bytes = l.chunk[:0], 0
	l.progress.show("imported", l.landed, l.total)
	return nil
}

// stopped adds to an error how far the import got.
func (l *loader) stopped(err error) error {
	if err == nil {
		return nil
	}
	state := plural(l.landed, "row") + " landed"
	if l.total > 0 {
		state = fmt.Sprintf("%d of %s landed", l.landed, plural(l.total, "row"))
	}
	switch {
	case errors.Is(err, hostd.ErrUnknownOutcome):
		state += ", and perhaps the next chunk"
	case l.landed == 0:
		state = "nothing was written"
	case l.landedLine > 1: // a line says nothing of input that is all on one
		state += fmt.Sprintf(", the last from line %d", l.landedLine)
	}
	if errors.Is(err, context.Canceled) {
		return fmt.Errorf("interrupted: %s%.0w", state, err)
	}
	return fmt.Errorf("%w; %s", err, state)
}

const progressPause = 100 * time.Millisecond

// progress is one line on a terminal's stderr.
type progress struct {
	mu      sync.Mutex // guards the fields below
	enabled bool
	next    time.Time
	shown   bool
}

// show draws a bar, or only the count if total is 0.
func (p *progress) show(verb string, done, total int64) {
	const barWidth = 24
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.enabled || time.Now().Before(p.next) {
		return
	}
	line := verb + " " + plural(done, "row")
	if total > 0 {
		filled := int(barWidth * done / total)
		line = fmt.Sprintf("[%s%s] %3d%% %s", strings.Repeat("=", filled), strings.Repeat(" ", barWidth-filled), 100*done/total, line)
	}
	fmt.Fprint(os.Stderr, "\r\x1b[K", line)
	p.next, p.shown = time.Now().Add(progressPause), true
}

// clear erases the line for good.
func (p *progress) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.shown {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
	p.enabled, p.shown = false, false
}
