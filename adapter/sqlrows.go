package adapter

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"

	"github.com/hostd/hostd/internal/sqlite"
)

// rows lets Rows have the methods that describe columns without exporting a field.
type rows = sqlite.Rows

// Rows is a result that is being read.
type Rows struct {
	rows
	statement *Statement
}

// Query starts the statement. Close the rows before releasing it.
func (s *Statement) Query(ctx context.Context, args []driver.NamedValue) (r Rows, err error) {
	if len(args) < s.Inputs() {
		return r, fmt.Errorf("not enough args to execute query: want %d got %d", s.Inputs(), len(args))
	}
	s.finished, s.large = false, s.large || argBytes(args) > maxKeptBytes
	err = s.locked(func() error {
		s.conn.user.counters.enter()
		rows, err := s.stmt.Query(ctx, args)
		if err == nil {
			r = Rows{rows, s}
		}
		return err
	})
	return r, err
}

// Next implements driver.Rows.
func (r Rows) Next(dest []driver.Value) error {
	return r.statement.locked(func() error { return r.rows.Next(dest) })
}

// Close implements driver.Rows.
func (r Rows) Close() error {
	r.statement.conn.mu.Lock()
	defer r.statement.conn.mu.Unlock()
	return r.rows.Close()
}

// First looks at the row that Query has stepped to, and goes no further.
func (r Rows) First() error {
	if err := r.each(r.Next, func([]driver.Value) error { return io.EOF }); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// Each passes visit the rows that are left, in a slice that it reuses.
func (r Rows) Each(visit func([]driver.Value) error) error { return r.each(r.Next, visit) }

// EachWithin is Each with values as they are stored. A row with more than limit
// bytes of text and blobs is [sqlite.ErrLongRow], and is not read.
func (r Rows) EachWithin(limit int, visit func([]driver.Value) error) error {
	return r.each(func(row []driver.Value) error {
		return r.statement.locked(func() error { return r.NextWithin(row, limit) })
	}, visit)
}

func (r Rows) each(next, visit func([]driver.Value) error) error {
	for row := make([]driver.Value, len(r.Columns())); ; {
		err := next(row)
		if errors.Is(err, io.EOF) {
			r.statement.finished = true
			return nil
		} else if err == nil {
			err = visit(row)
		}
		if err != nil {
			return err
		}
	}
}
