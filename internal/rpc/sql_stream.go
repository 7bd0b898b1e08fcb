package rpc

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/hostd/hostd/internal/spool"
)

// handleSQLStream sends a result of any size, a page a notification. Pages that
// the client is slow to read wait in a file, so that the read can end.
func handleSQLStream(c *call, params sqlParams) {
	s := c.server
	c.subscribe(idOnly, func(ctx context.Context, id subscribed) error {
		readCtx, cancel := context.WithCancel(s.ctx) // the end of input does not cut the result short
		defer cancel()
		defer context.AfterFunc(ctx, func() {
			if !errors.Is(context.Cause(ctx), errEndOfInput) {
				cancel()
			}
		})()
		pages := spool.New(readCtx, &lineSplitter{each: func(page []byte) { s.conn.Notify("sqlRows", json.RawMessage(page)) }}, spool.EndlessLimit)
		return cmp.Or(s.writeSQLPages(readCtx, pages, id, params), pages.Drain())
	})
}

// writeSQLPages writes each notification's params as a line.
func (s *server) writeSQLPages(ctx context.Context, out io.Writer, id subscribed, params sqlParams) error {
	const pageBytes = 256 << 10
	page := struct {
		subscribed
		sqlRows
		Done bool `json:"done"`
	}{subscribed: id, sqlRows: sqlRows{[]json.RawMessage{}}}
	lines := json.NewEncoder(out)
	lines.SetEscapeHTML(false)
	size := 0
	for row, err := range s.db.QuerySQL(ctx, params.SQL, params.args()...) {
		text, encodeErr := row.MarshalJSON()
		if err = errors.Join(err, encodeErr); err != nil {
			return err
		}
		page.Rows = append(page.Rows, text)
		if size += len(text); size > pageBytes {
			if err := lines.Encode(page); err != nil {
				return err
			}
			page.Rows, size = page.Rows[:0], 0
		}
	}
	page.Done = true
	return lines.Encode(page)
}

// lineSplitter passes on the whole lines of what is written to it.
type lineSplitter struct {
	each func(line []byte)
	line []byte
}

func (l *lineSplitter) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		if l.line = append(l.line, part...); part[len(part)-1] == '\n' {
			l.each(l.line)
			l.line = l.line[:0]
		}
	}
	return len(p), nil
}
