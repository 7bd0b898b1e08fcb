package sqldriver

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/sqltext"
)

// whileBusy waits out a busy file. Unlike File.WhileBusy it keeps the driver's own
// error, whose type applications assert, and tries once even if ctx has ended.
func (c *conn) whileBusy(ctx context.Context, try func() error) error {
	err := try()
	if !adapter.Busy(err) {
		return err
	}
	if gaveUp := c.Member.WhileBusy(ctx, func() error { err = try(); return err }); adapter.Busy(err) {
		return gaveUp
	}
	return err
}

func (c *conn) compile(ctx context.Context, text string) (s *adapter.Statement, err error) {
	err = c.whileBusy(ctx, func() (err error) { s, err = c.db.Prepare(text); return err })
	return s, err
}

func (c *conn) checkSyntax(text string) error {
	statements := sqltext.Split(text)
	if len(statements) == 0 || sqltext.Verb(text) == "PRAGMA" { // compiling it would run it
		return nil
	}
	s, err := c.compile(context.Background(), statements[0])
	if err == nil {
		s.Release()
	}
	return err
}

// runAllButLast runs all statements in text but the last, which it returns with its
// arguments. It returns nil if there is none.
func (c *conn) runAllButLast(ctx context.Context, text string, args []driver.NamedValue) (*adapter.Statement, []driver.NamedValue, error) {
	if s := c.db.Cached(text); s != nil {
		own, _ := splitArgs(args, s.Inputs())
		return s, own, nil
	}
	statements := sqltext.Split(text)
	if len(statements) == 1 && !strings.Contains(text, ";") {
		statements[0] = text // so that it is found in the cache next time
	}
	for i, statement := range statements {
		s, err := c.compile(ctx, statement)
		if err != nil {
			return nil, nil, err
		}
		var own []driver.NamedValue
		if own, args = splitArgs(args, s.Inputs()); i == len(statements)-1 {
			return s, own, nil
		}
		if _, err := c.run(ctx, s, own, discard); err != nil {
			return nil, nil, err
		}
	}
	return nil, nil, nil
}

// splitArgs gives a statement its n positional arguments, and all named ones.
func splitArgs(args []driver.NamedValue, n int) (own, rest []driver.NamedValue) {
	named := func(arg driver.NamedValue) bool { return arg.Name != "" }
	if len(args) == n && (n == 0 || args[0].Ordinal == 1) && !slices.ContainsFunc(args, named) {
		return args, nil
	}
	for _, arg := range args {
		switch {
		case named(arg):
			own, rest = append(own, arg), append(rest, arg)
		case len(own) < n:
			arg.Ordinal = len(own) + 1
			own = append(own, arg)
		default:
			rest = append(rest, arg)
		}
	}
	return own, rest
}

func discard(rows adapter.Rows) error { return rows.Each(func([]driver.Value) error { return nil }) }

// ExecContext implements driver.ExecerContext.
func (c *conn) ExecContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Result, error) {
	script := c.startScript(ctx)
	defer script.done()
	s, args, err := c.runAllButLast(script.ctx, text, args)
	if s == nil {
		return adapter.Effect{}, script.check(err)
	}
	effect, err := c.run(script.ctx, s, args, discard)
	return effect, script.check(err)
}

// QueryContext implements driver.QueryerContext. A read streams. The rows of a
// write are read at once, so that the lock does not wait on the caller's loop.
func (c *conn) QueryContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Rows, error) {
	script := c.startScript(ctx)
	s, args, err := c.runAllButLast(script.ctx, text, args)
	if s != nil && s.ReadOnly && s.Control() == "" && s.Verb != "SAVEPOINT" && c.state != aborted {
		return c.stream(script, s, args)
	}
	defer script.done()
	all := &buffered{}
	if s != nil {
		_, err = c.run(script.ctx, s, args, all.fill)
	}
	return all, script.check(err)
}

// stream starts a script's last statement. The script lasts until the rows are closed.
func (c *conn) stream(script script, s *adapter.Statement, args []driver.NamedValue) (driver.Rows, error) {
	rows := &streamed{script: script, statement: s}
	if err := c.whileBusy(script.ctx, func() (err error) { rows.Rows, err = s.Query(script.ctx, args); return err }); err != nil {
		rows.release()
		return nil, script.check(err)
	}
	return rows, nil
}

// run runs a statement to its end, in the way that its kind needs, and releases it.
func (c *conn) run(ctx context.Context, s *adapter.Statement, args []driver.NamedValue, read func(adapter.Rows) error) (effect adapter.Effect, err error) {
	defer s.Release()
	execute := func() (err error) { effect, err = s.Run(ctx, args, read); return err }
	switch control := s.Control(); {
	case control == "BEGIN":
		_, err = c.BeginTx(ctx, driver.TxOptions{})
	case control == "COMMIT" && c.state != idle:
		err = c.Commit()
	case control == "ROLLBACK" && c.state != idle:
		err = c.Rollback()
	case c.state == aborted:
		err = errAborted
	case s.Verb == "SAVEPOINT" && c.state == idle:
		err = protocol.Errorf(protocol.Invalid, "a SAVEPOINT needs an open transaction here: begin one first")
	case s.ReadOnly || s.Verb == "EXPLAIN":
		err = c.whileBusy(ctx, execute)
		c.noticeRollback()
	case c.state == writing:
		// The transaction may have begun with a context that has no fence.
		if err = c.tx.CheckFences(ctx); err == nil {
			err = c.whileBusy(ctx, execute)
		}
		c.noticeRollback()
	case c.state == reading || c.Member.ReadOnly():
		err = protocol.Errorf(protocol.Invalid, "the statement writes, and the transaction or the database is read-only")
	case s.Verb == "VACUUM" || s.Verb == "PRAGMA" && !s.SetsHeader():
		err = c.Member.SQLWriter().Maintain(ctx, execute)
	default:
		if err = c.beginWrite(ctx); err != nil {
			break
		}
		if err = execute(); err == nil {
			err = c.Commit()
		} else {
			_ = c.Rollback() // it only fails for a reader
		}
	}
	return effect, err
}

// noticeRollback lets go of the lock if SQLite has ended the transaction.
func (c *conn) noticeRollback() {
	if c.state == writing && !c.db.InTransaction() {
		_ = c.Rollback() // it only fails for a reader
		c.state = aborted
	}
}

type streamed struct {
	adapter.Rows
	script    script
	statement *adapter.Statement
}

func (r *streamed) Next(dest []driver.Value) error {
	err := r.Rows.Next(dest)
	if errors.Is(err, io.EOF) {
		return err
	}
	return r.script.check(err)
}

func (r *streamed) Close() error {
	defer r.release()
	return r.Rows.Close()
}

func (r *streamed) release() {
	r.statement.Release()
	r.script.conn.noticeRollback()
	r.script.done()
}

type buffered struct {
	columns, types []string
	rows           [][]driver.Value
}

func (b *buffered) fill(rows adapter.Rows) error {
	*b = buffered{columns: rows.Columns()}
	for i := range b.columns {
		b.types = append(b.types, rows.ColumnTypeDatabaseTypeName(i))
	}
	return rows.Each(func(row []driver.Value) error {
		b.rows = append(b.rows, slices.Clone(row))
		return nil
	})
}

func (b *buffered) Columns() []string                       { return b.columns }
func (b *buffered) ColumnTypeDatabaseTypeName(i int) string { return b.types[i] }
func (b *buffered) Close() error                            { return nil }

func (b *buffered) Next(dest []driver.Value) error {
	if len(b.rows) == 0 {
		return io.EOF
	}
	copy(dest, b.rows[0])
	b.rows = b.rows[1:]
	return nil
}
