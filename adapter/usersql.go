package adapter

import (
	"cmp"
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
	if want := op.IfChanges; want != nil && effect.changes != *want {
		return nil, protocol.Coded(protocol.Conflict, protocol.CodeChanges, "the statement changed %d rows, not %d", effect.changes, *want)
	}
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
	args := make([]driver.NamedValue, len(encoded))
	for i := range encoded {
		var err error
		if args[i], err = protocol.SQLArg(encoded[i]); err != nil {
			return nil, nil, err
		}
	}
	s, err := c.Prepare(statements[0])
	if err != nil {
		return nil, nil, UserError(err)
	}
	if args, err = s.Place(args); err != nil {
		s.Release()
		return nil, nil, err
	}
	return s, args, nil
}

// Place returns an argument for each of the statement's parameters, in their order:
// that of its name, or else that in its place. Each must have one, and none be left over.
func (s *Statement) Place(args []driver.NamedValue) ([]driver.NamedValue, error) {
	byName := map[string]int{}
	for i, arg := range args {
		if arg.Name != "" {
			byName[arg.Name] = i
		}
	}
	if len(byName) == 0 && s.Inputs() != len(args) {
		return nil, protocol.Errorf(protocol.Invalid, "the statement takes %d arguments, and got %d", s.Inputs(), len(args))
	}
	placed, used := make([]driver.NamedValue, s.Inputs()), make([]bool, len(args))
	for i := range placed {
		from, parameter := i, ""
		if len(byName) > 0 {
			parameter = s.stmt.InputName(i)
		}
		if named, found := byName[parameter[min(1, len(parameter)):]]; found {
			from = named
		} else if i >= len(args) || args[i].Name != "" {
			return nil, protocol.Errorf(protocol.Invalid, "no argument is given for the statement's parameter %s", cmp.Or(parameter, strconv.Itoa(i+1)))
		}
		placed[i], used[from] = driver.NamedValue{Ordinal: i + 1, Value: args[from].Value}, true
	}
	if i := slices.Index(used, false); i >= 0 {
		return nil, protocol.Errorf(protocol.Invalid, "the statement has no parameter left for the argument %s", cmp.Or(args[i].Name, strconv.Itoa(i+1)))
	}
	return placed, nil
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

// SchemaVersion changes with the schema, and with the places of its tables in the file.
func (c *Conn) SchemaVersion() (int64, error) {
	r, err := c.QueryRow(`PRAGMA schema_version`)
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
