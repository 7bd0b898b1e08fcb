package sqldriver

import (
	"context"
	"database/sql/driver"
	"strings"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
)

type state int

const (
	idle state = iota
	reading
	writing
	// aborted follows an error that rolled the transaction back. Without it, the
	// transaction's later statements would each commit on their own, as those of a drop-in do.
	aborted
)

var errAborted = protocol.Errorf(protocol.Failed, "an earlier error rolled the transaction back")

// Begin implements driver.Conn.
func (c *conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

// BeginTx implements driver.ConnBeginTx. A transaction that may write takes the
// lock at once, so that what it reads cannot go stale.
func (c *conn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	if c.state != idle && c.dropIn {
		return nil, c.control("BEGIN") // for SQLite's own error
	} else if c.state != idle {
		return nil, protocol.Errorf(protocol.Invalid, "cannot start a transaction within a transaction")
	}
	c.beganWith = ctx
	if options.ReadOnly || c.db.RefusesWrites() || c.member.ReadOnly() {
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
	if c.tx, err = c.member.SQLWriter().Begin(ctx, c.db); err == nil {
		c.state = writing
		c.tx.KeepBaseline()
	}
	return err
}

func (c *conn) control(text string) error { return c.db.Script(context.Background(), text) }

// Commit implements driver.Tx. It ends the transaction, whatever it returns.
func (c *conn) Commit() error {
	defer c.abandon()
	switch {
	case c.state == writing:
		return c.despiteQueryOnly(c.tx.Commit)
	case c.state == aborted:
		return errAborted
	case c.dropIn || c.db.InTransaction():
		if err := c.control("COMMIT"); err != nil || !c.lentWhileReading {
			return err
		}
		return c.member.SQLWriter().Flush()
	}
	return nil
}

// despiteQueryOnly lets hostd write its log, if the pragma came after a transaction's writes.
func (c *conn) despiteQueryOnly(write func() error) error {
	if c.db.RefusesWrites() {
		defer func() { _ = c.control("PRAGMA query_only = ON") }() // it fails only on a closed connection
		if err := c.control("PRAGMA query_only = OFF"); err != nil {
			return err
		}
	}
	return write()
}

// Rollback implements driver.Tx.
func (c *conn) Rollback() error {
	if c.state == idle && c.dropIn {
		return c.control("ROLLBACK") // for SQLite's own error
	}
	c.abandon()
	return nil
}

// abandon rolls back what is open.
func (c *conn) abandon() {
	if c.tx != nil {
		c.tx.Rollback()
	} else if c.db.InTransaction() {
		_ = c.control("ROLLBACK") // after an I/O error SQLite ends it all the same
	}
	c.state, c.tx, c.savepoints, c.lentWhileReading = idle, nil, nil, false
}

// noticeRollback lets go of the lock if SQLite has ended the transaction.
func (c *conn) noticeRollback() {
	if c.state == writing && !c.dropIn && !c.db.InTransaction() {
		c.abandon()
		c.state = aborted
	} else if c.state != idle && c.dropIn && !c.db.InTransaction() {
		c.abandon()
	}
}

// runControl does what a statement BEGIN, COMMIT or ROLLBACK says.
func (c *conn) runControl(ctx context.Context, verb string) error {
	switch {
	case verb == "BEGIN":
		_, err := c.BeginTx(ctx, driver.TxOptions{})
		return err
	case c.state == idle:
		return c.control(verb) // for SQLite's own error
	case verb == "ROLLBACK":
		return c.Rollback()
	case c.state == writing && c.dropIn:
		if err := c.despiteQueryOnly(func() error { return c.tx.Do((*adapter.Tx).CheckDeferredKeys) }); err != nil {
			c.noticeRollback()
			return err
		}
	}
	return c.Commit()
}

// runSavepoint treats a savepoint outside a transaction as BEGIN, and its release as COMMIT.
func (c *conn) runSavepoint(ctx context.Context, action, name string, execute func() error) error {
	begins := action == "BEGIN" && c.state == idle
	if begins {
		if err := c.runControl(ctx, "BEGIN"); err != nil {
			return err
		}
	}
	place := len(c.savepoints) - 1
	for place >= 0 && !strings.EqualFold(c.savepoints[place], name) {
		place--
	}
	if action == "RELEASE" && place == 0 {
		return c.runControl(ctx, "COMMIT")
	}
	if err := execute(); err != nil {
		return err
	}
	switch {
	case action == "BEGIN" && (begins || c.savepoints != nil):
		c.savepoints = append(c.savepoints, name)
	case action == "RELEASE" && place > 0:
		c.savepoints = c.savepoints[:place]
	case action == "ROLLBACK" && place >= 0:
		c.savepoints = c.savepoints[:place+1]
	}
	return nil
}
