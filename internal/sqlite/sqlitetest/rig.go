package sqlitetest

import (
	"database/sql/driver"
	"errors"
	"io"
	"reflect"
	"testing"

	"github.com/hostd/hostd/internal/sqlite"
)

// rig is a file in WAL mode with the table t(v UNIQUE), and a connection to it.
type rig struct {
	*testing.T
	driver sqlite.Driver
	path   string
	conn   sqlite.Conn
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) equal(what string, got, want any) {
	r.Helper()
	if !reflect.DeepEqual(got, want) {
		r.Errorf("%s: got %#.80v, want %#.80v", what, got, want)
	}
}

func (r *rig) fails(err error, want sqlite.Code) {
	r.Helper()
	if got := sqlite.CodeOf(err); got != want {
		r.Errorf("got code %d (%v), want %d", got, err, want)
	}
}

// open returns a rig on another connection.
func (r *rig) open(path string, mode sqlite.Mode) *rig {
	r.Helper()
	conn, err := r.driver.Open(path, sqlite.Options{Mode: mode, CachedStatements: 4})
	r.check(err)
	r.Cleanup(func() { r.check(conn.Close()) })
	return &rig{r.T, r.driver, path, conn}
}

func args(values ...driver.Value) (named []driver.NamedValue) {
	for i, value := range values {
		named = append(named, driver.NamedValue{Ordinal: i + 1, Value: value})
	}
	return named
}

func (r *rig) try(text string, values ...driver.Value) error {
	return r.conn.Exec(r.Context(), text, args(values...))
}

func (r *rig) exec(text string, values ...driver.Value) {
	r.Helper()
	r.check(r.try(text, values...))
}

func (r *rig) prepare(text string) sqlite.Stmt {
	r.Helper()
	s, err := r.conn.Prepare(text)
	r.check(err)
	r.Cleanup(func() { _ = s.Close() }) // it may repeat the statement's last error
	return s
}

// drain returns the values of all rows, one after the other.
func drain(rows sqlite.Rows, err error) (all []driver.Value, _ error) {
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for row := make([]driver.Value, len(rows.Columns())); ; all = append(all, row...) {
		if err := rows.Next(row); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
	}
}

func (r *rig) selects(text string, want ...driver.Value) {
	r.Helper()
	got, err := drain(r.conn.Query(r.Context(), text, nil))
	r.check(err)
	r.equal(text, got, want)
}
