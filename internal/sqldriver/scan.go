package sqldriver

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/hostd/hostd/internal/sqlite"
)

// Scan copies a row as SQLite stores it to dest, as a pool's rows are. It has no
// declared types to go by, so a value is read as a time where dest needs one.
func Scan(columns []string, values []driver.Value, dest ...any) error {
	if len(dest) != len(values) {
		return fmt.Errorf("sql: expected %d destination arguments in Scan, not %d", len(values), len(dest))
	}
	// Only a driver's rows can reach the conversions of database/sql.
	pool := sql.OpenDB(oneValue{})
	defer pool.Close()
	for i, value := range values {
		err := pool.QueryRow(columns[i], value).Scan(dest[i])
		if t, isTime := sqlite.TimeOf(value); err != nil && isTime && pool.QueryRow(columns[i], t).Scan(dest[i]) == nil {
			continue
		} else if err != nil {
			return fmt.Errorf("sql: Scan error on column index %d, name %q: %w", i, columns[i], cmp.Or(errors.Unwrap(err), err))
		}
	}
	return nil
}

// oneValue is a connector, and its connection, whose every query gives its argument.
type oneValue struct{}

func (oneValue) Connect(context.Context) (driver.Conn, error) { return oneValue{}, nil }
func (oneValue) Driver() driver.Driver                        { return nil }
func (oneValue) Prepare(string) (driver.Stmt, error)          { return nil, errors.ErrUnsupported }
func (oneValue) Begin() (driver.Tx, error)                    { return nil, errors.ErrUnsupported }
func (oneValue) Close() error                                 { return nil }

func (oneValue) QueryContext(_ context.Context, column string, args []driver.NamedValue) (driver.Rows, error) {
	return &buffered{columns: []string{column}, rows: [][]driver.Value{{args[0].Value}}}, nil
}
