package hostd

import (
	"context"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"iter"
	"slices"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/protocol"
)

// ErrSQLWrites is the ErrInvalid of a statement that writes, where a read was
// wanted. Commit it with the op [SQL].
var ErrSQLWrites = sentinel(protocol.Invalid, protocol.CodeSQLWrites, "the statement writes")

// SQLRow is a row of a query's result. Each value is nil, int64, float64,
// string or []byte, as SQLite holds it. A name that repeats gets ":2" and so on.
type SQLRow struct {
	Columns []string
	Values  []driver.Value
}

// MarshalJSON gives an object of the columns. A blob is {"blob": base64}.
func (r SQLRow) MarshalJSON() ([]byte, error) {
	return protocol.AppendSQLRow(nil, r.Columns, r.Values), nil
}

// QuerySQL streams the rows of one statement that only reads. It suits SQL that
// the program did not write; for its own, [DB.SQL] is quicker.
func (db *DB) QuerySQL(ctx context.Context, statement string, args ...any) iter.Seq2[SQLRow, error] {
	return func(yield func(SQLRow, error) bool) {
		q, err := db.newSQLQuery(ctx, statement, args)
		if err == nil {
			defer q.conn.Close()
			_, err = q.run(ctx, func(row SQLRow) bool { return yield(row, nil) })
		}
		if err != nil {
			yield(SQLRow{}, err)
		}
	}
}

// sqlQuery is a user's read, on a confined connection of its own.
type sqlQuery struct {
	file      *adapter.File
	conn      *adapter.Conn
	statement string
	args      []json.RawMessage
	// These are as of the last run.
	columns, tables []string
}

func (db *DB) newSQLQuery(ctx context.Context, statement string, args []any) (*sqlQuery, error) {
	q := &sqlQuery{file: db.member.File, statement: statement}
	encoded, err := protocol.SQLArgs(args)
	if err == nil {
		q.args, err = protocol.CheckSQL(statement, encoded)
	}
	if err == nil {
		err = q.file.WhileBusy(ctx, func() (err error) {
			q.conn, err = q.file.ConnectSQL(db.sqlHook, true)
			return err
		})
	}
	return q, err
}

var errEnough = errors.New("the caller wants no more rows")

// run returns the version at which it read.
func (q *sqlQuery) run(ctx context.Context, visit func(SQLRow) bool) (version int64, err error) {
	err = q.file.WhileBusy(ctx, func() error {
		return q.conn.Snapshot(func(_ *adapter.Conn, at int64) error {
			version = at
			if err := q.read(ctx, visit); !errors.Is(err, errEnough) {
				return adapter.UserError(err)
			}
			return nil
		})
	})
	return version, err
}

func (q *sqlQuery) read(ctx context.Context, visit func(SQLRow) bool) error {
	s, args, err := q.conn.PrepareJSON(q.statement, q.args)
	if err != nil {
		return err
	}
	defer s.Release()
	if !s.ReadOnly && s.Verb != "EXPLAIN" && s.Verb != "PRAGMA" { // the authorizer lets only harmless pragmas by
		return protocol.Coded(protocol.Invalid, protocol.CodeSQLWrites, "the statement writes, and only one that reads can be used here")
	}
	rows, err := s.Query(ctx, args)
	if err != nil {
		return err
	}
	defer rows.Close()
	q.columns, q.tables = rows.AsStored(), s.Reads()
	return rows.Each(func(values []driver.Value) error {
		if !visit(SQLRow{q.columns, slices.Clone(values)}) {
			return errEnough
		}
		return nil
	})
}
