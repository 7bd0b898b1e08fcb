package adapter

import (
	"context"
	"crypto/rand"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/sqlite"
)

// Effect is what a statement did. It implements driver.Result.
type Effect struct {
	rowid, changes int64
	// Partial says that the statement failed, and that what it did before stays, as with OR FAIL.
	Partial bool
}

// LastInsertId implements driver.Result.
func (e Effect) LastInsertId() (int64, error) { return e.rowid, nil }

// RowsAffected implements driver.Result.
func (e Effect) RowsAffected() (int64, error) { return e.changes, nil }

// NoEffect is the effect of a user's statement that hostd carries out itself, such as BEGIN.
func (c *Conn) NoEffect() Effect {
	if shown := c.user.counters.shown; c.user.DSN != nil {
		return Effect{rowid: shown.Rowid, changes: shown.Changes}
	}
	return Effect{}
}

// Uncount takes the last statement out of changes(), as SQLite does if the commit
// of a statement that is its own transaction fails.
func (c *Conn) Uncount(s *Statement) {
	if shown := &c.user.counters.shown; s.ChangesRows() {
		shown.Changes, shown.Total = 0, shown.Total-shown.Changes
	}
}

// Run runs the statement, with read to take as many of its rows as it likes, and
// notes the tables that it wrote.
func (s *Statement) Run(ctx context.Context, args []driver.NamedValue, read func(Rows) error) (Effect, error) {
	c, u := s.conn, s.conn.user
	children, err := u.rebuilds.before(ctx, s)
	if err == nil && s.callsChanges && s.ChangesRows() && len(s.writes) > 0 && !c.RefusesWrites() {
		err = c.restoreChanges(ctx)
	}
	if err != nil {
		return Effect{}, err
	}
	before := u.counters.shown
	effect, err := s.executeSparingCatalog(ctx, args, read)
	changed := u.counters.shown.Total != before.Total
	if !changed && u.DSN == nil { // the bare driver repeats the count of an earlier statement
		effect.changes = 0
	}
	if changed || err == nil && s.Verb != "EXPLAIN" && slices.Contains(s.writes, SchemaTable) {
		for _, table := range s.writes {
			u.written = addName(u.written, table)
		}
	}
	if s.editsCatalog && s.ChangesRows() && changed {
		u.written = addName(u.written, SchemaTable)
	}
	if err != nil {
		effect.Partial = changed && sqlite.CodeOf(err) == sqlite.Constraint && c.InTransaction() && s.mayHaveKeptWrites()
		return effect, err
	}
	return effect, u.rebuilds.after(ctx, s, children)
}

// execute gives the counters as they are once read is done, as the bare driver does.
func (s *Statement) execute(ctx context.Context, args []driver.NamedValue, read func(Rows) error) (effect Effect, err error) {
	counters := &s.conn.user.counters
	rows, err := s.Query(ctx, args)
	if err == nil {
		err = read(rows)
		_ = s.locked(func() error { // it fails once the connection is closed, and so will what follows
			now := counters.now(s.ChangesRows() && s.finished)
			if s.ChangesRows() && !s.finished { // it is counted only when it ends
				now.Changes = counters.shown.Changes
			}
			effect = Effect{rowid: now.Rowid, changes: now.Changes}
			return nil
		})
		_ = rows.Close() // it would repeat an error of Next
	} else if sqlite.CodeOf(err) == sqlite.None && ctx.Err() == nil {
		return effect, err // it did not start
	}
	explainsWrite := s.Verb == "EXPLAIN" && len(s.writes) > 0 && !s.editsCatalog // which counts as no rows
	_ = s.locked(func() error { counters.leave(s.ChangesRows() || explainsWrite); return nil })
	return effect, err
}

// mayHaveKeptWrites tells FAIL from ABORT, after a broken constraint. SQLite says
// so only by the statement's count, which leaves out what its triggers wrote.
func (s *Statement) mayHaveKeptWrites() bool {
	if s.conn.user.counters.shown.Changes > 0 || strings.Contains(strings.ToUpper(s.text), "FAIL") {
		return true
	}
	r, err := s.conn.QueryRow(`SELECT 1 FROM sqlite_schema WHERE upper(sql) GLOB '*FAIL*' AND tbl_name NOT GLOB 'hostd_*'`)
	return r != nil || err != nil
}

// addTablesChange makes a change of the tables written so far, and reports whether there were any.
func (tx *Tx) addTablesChange() bool {
	tables := tx.user.written
	if tx.user.written = nil; len(tables) > 0 {
		tx.userTables = true
		slices.Sort(tables)
		tx.changes.add(protocol.Change{Op: protocol.OpSQL, Tables: tables})
	}
	return len(tables) > 0
}

// LogTables makes a commit of what users' statements wrote, if anything.
func (tx *Tx) LogTables() error {
	if err := tx.checkRebuilds(); err != nil || tx.user == nil || !tx.addTablesChange() && !tx.Changed() {
		return err
	}
	return tx.Log("sql-" + strings.ToLower(rand.Text()[:16]))
}

// CheckDeferredKeys returns the error that COMMIT would, for a foreign key, and
// leaves the transaction open so that it can be repaired.
func (tx *Tx) CheckDeferredKeys() error {
	tx.mu.Lock()
	broken := tx.db != nil && tx.db.MayBreakDeferredKeys()
	tx.mu.Unlock()
	if !broken {
		return nil
	}
	if err := tx.Do(`COMMIT`); err != nil {
		return err
	}
	// SQLite keeps two counts of violations, and they have cancelled out. The log follows.
	if err := tx.Do(`BEGIN IMMEDIATE`); err != nil {
		return protocol.Errorf(protocol.UnknownOutcome, "the transaction was committed, but watchers could not be told: %v", err)
	}
	began := tx.wal
	defer func() { tx.wal = began }() // what was committed is yet to be flushed
	return tx.readBaseline()
}
