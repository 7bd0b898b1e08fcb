package sqldriver

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/sqlite"
	"github.com/hostd/hostd/writer"
)

// Connector implements driver.Connector.
type Connector struct{ Member *member.Member }

// Driver returns the underlying one, by which libraries choose their dialect.
func (c *Connector) Driver() driver.Driver { return sqlite.SQLDriver() }

// Connect implements driver.Connector.
func (c *Connector) Connect(ctx context.Context) (driver.Conn, error) {
	db, err := c.Member.ConnectSQL(ctx, false)
	if err != nil {
		return nil, err
	}
	return &conn{Connector: c, db: db}, nil
}

type state int

const (
	idle state = iota
	reading
	writing
	// aborted follows an error that rolled the transaction back. Without it, the
	// transaction's later statements would each commit on their own.
	aborted
)

var errAborted = protocol.Errorf(protocol.Failed, "an earlier error rolled the transaction back")

type conn struct {
	*Connector
	db    *adapter.Conn
	state state
	tx    *writer.Tx // set while writing
	// beganWith is the context of the last BeginTx. Each script has one of its own.
	beganWith context.Context
}

// Begin implements driver.Conn.
func (c *conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

// BeginTx implements driver.ConnBeginTx. A transaction that may write takes the
// lock at once, so that what it reads cannot go stale.
func (c *conn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	if c.state != idle {
		return nil, protocol.Errorf(protocol.Invalid, "cannot start a transaction within a transaction")
	}
	c.beganWith = ctx
	if options.ReadOnly || c.Member.ReadOnly() {
		if err := c.control("BEGIN"); err != nil {
			return nil, err
		}
		c.state = reading
		return c, nil
	}
	if err := c.beginWrite(ctx); err != nil {
		return nil, err
	}
	c.tx.Interactive()
	return c, nil
}

func (c *conn) beginWrite(ctx context.Context) (err error) {
	if c.tx, err = c.Member.SQLWriter().Begin(ctx, c.db); err == nil {
		c.state = writing
	}
	return err
}

func (c *conn) control(text string) error {
	s, err := c.db.Prepare(text)
	if err != nil {
		return err
	}
	defer s.Release()
	rows, err := s.Query(context.Background(), nil)
	if err != nil {
		return err
	}
	return rows.Close()
}

// Commit implements driver.Tx.
func (c *conn) Commit() error {
	if c.state == aborted {
		return cmp.Or(c.Rollback(), error(errAborted))
	} else if c.state != writing {
		return c.Rollback()
	}
	defer func() { _ = c.Rollback() }()
	return c.tx.Commit()
}

// Rollback implements driver.Tx.
func (c *conn) Rollback() (err error) {
	if c.tx != nil {
		c.tx.Rollback()
	} else if c.db.InTransaction() {
		err = c.control("ROLLBACK")
	}
	c.state, c.tx = idle, nil
	return err
}

// Close implements driver.Conn.
func (c *conn) Close() error { return errors.Join(c.Rollback(), c.db.Close()) }

// ResetSession and IsValid let database/sql keep the connection of a
// transaction whose context ended. Only one that would miss commits is replaced.
func (c *conn) ResetSession(context.Context) error {
	if c.db.Outdated() {
		return driver.ErrBadConn
	}
	return nil
}

func (c *conn) IsValid() bool { return true }

// Prepare implements driver.Conn. The connection caches compiled statements by
// their text, so that is all that a prepared one keeps.
func (c *conn) Prepare(text string) (driver.Stmt, error) {
	if err := c.checkSyntax(text); err != nil {
		return nil, err
	}
	return prepared{c, text}, nil
}

type prepared struct {
	conn *conn
	text string
}

func (p prepared) Close() error  { return nil }
func (p prepared) NumInput() int { return -1 }

func (p prepared) Exec([]driver.Value) (driver.Result, error) { return nil, errors.ErrUnsupported }
func (p prepared) Query([]driver.Value) (driver.Rows, error)  { return nil, errors.ErrUnsupported }

func (p prepared) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return p.conn.ExecContext(ctx, p.text, args)
}

func (p prepared) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return p.conn.QueryContext(ctx, p.text, args)
}
