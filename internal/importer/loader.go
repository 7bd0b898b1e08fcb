package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"encoding/json"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/wait"
)

// A chunk is committed once it has ChunkRows ops or chunkBytes. That holds the
// writer lock for some milliseconds, which other writers hardly notice.
const (
	ChunkRows  = 1000
	chunkBytes = 1 << 20
)

// loader commits an import in chunks, and counts them.
type loader struct {
	options Options
	db      *hostd.DB
	total   int64 // 0 if unknown
	// keysAreNew spares the look for rows that a chunk replaces.
	keysAreNew bool

	chunk     []hostd.Op // all of one collection
	bytes     int
	chunkLine int // of the chunk's last record, or 0

	result   Result
	lastLine int // of the last committed record, or 0
}

// add adds the ops of one record, which stay in one commit.
func (l *loader) add(ctx context.Context, line int, ops ...hostd.Op) error {
	for _, op := range ops {
		l.chunk, l.bytes, l.chunkLine = append(l.chunk, op), l.bytes+len(op.Key)+len(op.Value), line
	}
	if len(l.chunk) < ChunkRows && l.bytes < chunkBytes {
		return nil
	}
	return l.flush(ctx)
}

func (l *loader) put(ctx context.Context, collection string, record Record) error {
	return l.add(ctx, record.Line, hostd.Put(collection, record.Key, json.RawMessage(record.Value)))
}

// flush commits the chunk so far.
func (l *loader) flush(ctx context.Context) error {
	if len(l.chunk) == 0 {
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	// An interrupt lets the chunk finish, so that the count of committed rows is certain.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cmp.Or(l.options.Timeout, wait.DefaultTimeout))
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
		existing, err = hostd.NewCollection[struct{}](l.db, l.chunk[0].Collection).Count(ctx, "$key in ?", keys)
	}
	if err == nil {
		_, err = l.db.Commit(ctx, l.chunk, l.options.Commit...)
	}
	if err != nil {
		return err
	}
	l.result.Rows, l.lastLine = l.result.Rows+int64(len(keys)), l.chunkLine
	l.result.Replaced += existing + int64(len(keys)-len(distinct))
	l.chunk, l.bytes = l.chunk[:0], 0
	l.options.report(Imported, l.result.Rows, l.total)
	return nil
}

// explain adds to an error how far the import got.
func (l *loader) explain(err error) error {
	if err == nil {
		return nil
	}
	state := rowCount(l.result.Rows) + " landed"
	if l.total > 0 {
		state = fmt.Sprintf("%d of %s landed", l.result.Rows, rowCount(l.total))
	}
	switch {
	case errors.Is(err, hostd.ErrUnknownOutcome):
		state += ", and perhaps the next chunk"
	case l.result.Rows == 0:
		state = "nothing was written"
	case l.lastLine > 1: // a line says nothing of input that is all on one
		state += fmt.Sprintf(", the last from line %d", l.lastLine)
	}
	if errors.Is(err, context.Canceled) {
		return fmt.Errorf("interrupted: %s%.0w", state, err)
	}
	return fmt.Errorf("%w; %s", err, state)
}

func rowCount(n int64) string {
	if n == 1 {
		return "1 row"
	}
	return fmt.Sprintf("%d rows", n)
}
