package sqldriver

import (
	"context"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"slices"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
)

// Query is a user's read, on a confined connection of its own.
type Query struct {
	member    *member.Member
	conn      *adapter.Conn
	statement string
	args      []json.RawMessage
	// These are as of the last run.
	columns []string
	sources adapter.Sources
	// traced says that sources are wanted, and tracedAt is the schema's version when they were found.
	traced   bool
	tracedAt int64
	// refreshes counts the times that conn was replaced.
	refreshes int64
}

// NewQuery checks a statement and its arguments. The query must be closed.
func NewQuery(ctx context.Context, m *member.Member, statement string, args []any) (*Query, error) {
	q := &Query{member: m, statement: statement}
	encoded, err := protocol.SQLArgs(args)
	if err == nil {
		q.args, err = protocol.CheckSQL(statement, encoded)
	}
	if err == nil {
		q.conn, err = m.ConnectSQL(ctx, adapter.SQLUse{Confined: true})
	}
	return q, err
}

var errEnough = errors.New("the caller wants no more rows")

// Run passes visit each row, whose values it may keep, and returns the version at which it read.
func (q *Query) Run(ctx context.Context, visit func(columns []string, values []driver.Value) bool) (version int64, err error) {
	ctx, done := q.member.Interruptible(ctx)
	defer done()
	if err := q.refresh(ctx); err != nil {
		return 0, err
	}
	err = q.member.WhileBusy(ctx, func() error {
		return q.conn.Snapshot(func(_ *adapter.Conn, at int64) error {
			version = at
			if err := q.read(ctx, visit); !errors.Is(err, errEnough) {
				return adapter.UserError(err)
			}
			return nil
		})
	})
	return version, member.WhyInterrupted(ctx, err)
}

// refresh replaces a connection that would miss commits.
func (q *Query) refresh(ctx context.Context) error {
	if !q.conn.Outdated() {
		return nil
	}
	fresh, err := q.member.ConnectSQL(ctx, adapter.SQLUse{Confined: true})
	if err == nil {
		_ = q.conn.Close() // it only read
		q.conn = fresh
		q.refreshes++
	}
	return err
}

func (q *Query) read(ctx context.Context, visit func(columns []string, values []driver.Value) bool) error {
	s, args, err := q.conn.PrepareJSON(q.statement, q.args)
	if err != nil {
		return err
	}
	defer s.Release()
	if !s.ReadOnly && s.Verb != "EXPLAIN" && s.Verb != "PRAGMA" { // the authorizer lets only harmless pragmas by
		return protocol.Coded(protocol.Invalid, protocol.CodeSQLWrites, "the statement writes, and only one that reads can be used here")
	}
	if err := q.trace(ctx, s, args); err != nil {
		return err
	}
	rows, err := s.Query(ctx, args)
	if err != nil {
		return err
	}
	defer rows.Close()
	q.columns = rows.AsStored()
	return rows.Each(func(values []driver.Value) error {
		if !visit(q.columns, slices.Clone(values)) {
			return errEnough
		}
		return nil
	})
}

// TraceSources has each later run find what its result depends on.
func (q *Query) TraceSources() { q.traced, q.tracedAt = true, -1 }

func (q *Query) trace(ctx context.Context, s *adapter.Statement, args []driver.NamedValue) error {
	if !q.traced {
		return nil
	}
	version, err := q.conn.SchemaVersion()
	if err != nil || version == q.tracedAt {
		return err
	}
	if q.sources, err = s.Sources(ctx, args); err == nil {
		q.tracedAt = version
	}
	return err
}

// Shape returns the result's columns and its sources, as of the last run.
func (q *Query) Shape() (columns []string, sources adapter.Sources) { return q.columns, q.sources }

// Versions returns hostd's version, and with it SQLite's data version on this
// connection, which changes with every commit of any other.
func (q *Query) Versions(ctx context.Context) (version, dataVersion int64, err error) {
	if err := q.refresh(ctx); err != nil {
		return 0, 0, err
	}
	err = q.member.WhileBusy(ctx, func() error {
		return q.conn.Snapshot(func(c *adapter.Conn, at int64) (err error) {
			version = at
			dataVersion, err = c.DataVersion()
			return err
		})
	})
	return version, dataVersion + q.refreshes<<32, err // each connection counts from the start
}

// Close closes the query's connection.
func (q *Query) Close() { _ = q.conn.Close() }
