package adapter

import (
	"context"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/sqlite"
	"github.com/hostd/hostd/internal/sqltext"
)

// maxResults bounds the rows that one commit returns, as JSON: its receipt stores them.
const maxResults = 4 << 20

var errLongResults = protocol.Errorf(protocol.Invalid, "the rows that the commit returns are past the limit of 4 MiB: return less, and read the rest with a query")

func checkSQL(op *protocol.Op) (err error) {
	op.Args, err = protocol.CheckSQL(op.SQL, op.Args)
	return err
}

// applySQL returns {"changes":N}, with "rows" if the statement has columns.
func applySQL(ctx context.Context, tx *Tx, op *protocol.Op, _ protocol.Row) (json.RawMessage, error) {
	if sqltext.Verb(op.SQL) == "PRAGMA" {
		return nil, protocol.Errorf(protocol.Invalid, "a PRAGMA cannot be part of a commit")
	}
	s, args, err := tx.PrepareJSON(op.SQL, op.Args)
	if err != nil {
		return nil, err
	}
	defer s.Release()
	var list []byte
	effect, err := s.Run(ctx, args, func(rows Rows) error {
		columns := rows.AsStored()
		if len(columns) > 0 {
			list = []byte(`,"rows":[`)
		}
		return rows.EachWithin(maxResults, func(row []driver.Value) error {
			if list[len(list)-1] != '[' {
				list = append(list, ',')
			}
			if list = protocol.AppendSQLRow(list, columns, row); len(list) > maxResults {
				return errLongResults
			}
			return nil
		})
	})
	if errors.Is(err, sqlite.ErrLongRow) {
		return nil, errLongResults
	} else if err != nil {
		return nil, UserError(err)
	}
	tx.addTablesChange()
	if list != nil {
		list = append(list, ']')
	}
	return fmt.Appendf(nil, `{"changes":%d%s}`, effect.changes, list), nil
}

// PrepareJSON compiles one statement, and decodes the arguments that it takes.
func (c *Conn) PrepareJSON(text string, encoded []json.RawMessage) (*Statement, []driver.NamedValue, error) {
	statements := sqltext.Split(text)
	if len(statements) != 1 {
		return nil, nil, protocol.Errorf(protocol.Invalid, "the SQL holds %d statements, and must hold one: give each its own op", len(statements))
	}
	values := make([]driver.Value, len(encoded))
	for i := range encoded {
		var err error
		if values[i], err = protocol.SQLValue(encoded[i]); err != nil {
			return nil, nil, err
		}
	}
	s, err := c.Prepare(statements[0])
	if err != nil {
		return nil, nil, UserError(err)
	}
	if want := s.Inputs(); want != len(values) {
		s.Release()
		return nil, nil, protocol.Errorf(protocol.Invalid, "the statement takes %d arguments, and got %d", want, len(values))
	}
	return s, bind(nil, values), nil
}

// UserError gives a kind to the errors that are a statement's own fault.
func UserError(err error) error {
	switch sqlite.CodeOf(err) {
	case sqlite.Generic, sqlite.Auth, sqlite.Range, sqlite.Mismatch, sqlite.TooBig:
		return protocol.Errorf(protocol.Invalid, "SQL: %s", err)
	case sqlite.NoMem:
		return protocol.Errorf(protocol.Failed, "the statement needs more memory than the process that ran it may have: work on smaller values, or fewer at a time")
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return protocol.Errorf(protocol.Timeout, "the statement was still running at its deadline")
	}
	return err
}

// AsStored has values read as SQLite stores them, and returns distinct names for
// the columns. The driver would go by declared types, and turn a date that it
// cannot parse into the zero time.
func (r Rows) AsStored() []string {
	r.IgnoreDeclaredTypes()
	names := slices.Clone(r.Columns())
	taken := make(map[string]bool, len(names))
	for i, name := range names {
		for n := 2; taken[names[i]]; n++ {
			names[i] = name + ":" + strconv.Itoa(n)
		}
		taken[names[i]] = true
	}
	return names
}

// DataVersion changes when another connection has committed.
func (c *Conn) DataVersion() (int64, error) {
	r, err := c.QueryRow(`PRAGMA data_version`)
	if err != nil {
		return 0, err
	}
	return r.Int(0), nil
}

// WALFrames is the length of the WAL, which every write of any client changes.
func (c *Conn) WALFrames() (int64, error) {
	r, err := c.QueryRow(`PRAGMA wal_checkpoint(NOOP)`)
	if err != nil {
		return 0, err
	}
	return r.Int(1), nil
}
