package adapter

import (
	"context"
	"crypto/rand"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/sqlite"
	"github.com/hostd/hostd/internal/sqltext"
)

// userSQL is the state of a connection that runs users' statements. The
// connection's mutex guards it.
type userSQL struct {
	confined bool
	// compiling collects what the authorizer sees. A cached statement skips the
	// authorizer, so each keeps its own record.
	compiling *access
	cache     map[string]*Statement
	inUse     map[*Statement]struct{}
	// written is the tables written since the last were logged.
	written []string
}

const (
	maxCachedStatements = 64
	// maxKeptBytes bounds the text, and the arguments, of a statement that is kept
	// for its next use: the driver keeps a buffer as large as they were.
	maxKeptBytes = 256 << 10
)

func argBytes(args []driver.NamedValue) (size int) {
	for i := range args {
		switch value := args[i].Value.(type) {
		case string:
			size += len(value)
		case []byte:
			size += len(value)
		}
	}
	return size
}

// ConnectSQL opens a connection for users' statements, with foreign keys on. A
// confined one refuses all that would outlast a statement. Its error may be Busy.
func (f *File) ConnectSQL(hook sqlite.Hook, confined bool) (*Conn, error) {
	c, err := f.Connect()
	if err != nil {
		return nil, err
	}
	if err = c.Script(context.Background(), `PRAGMA foreign_keys = ON`); err == nil && hook != nil {
		err = c.db.CallHook(hook)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.user = &userSQL{confined: confined, cache: map[string]*Statement{}, inUse: map[*Statement]struct{}{}}
	c.db.SetAuthorizer(c.user.authorize)
	return c, nil
}

// Statement is one compiled statement of a user's. Release it after use.
type Statement struct {
	// Verb is its first word, in upper case.
	Verb string
	// ReadOnly is SQLite's word that it does not change the file.
	ReadOnly bool

	conn *Conn
	text string
	stmt sqlite.Stmt
	// large says that it has had arguments past maxKeptBytes.
	large bool
	access
}

// Cached returns the statement with just this text if it is at hand, else nil.
func (c *Conn) Cached(text string) *Statement {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.user.cache[text]
	if s == nil || c.db == nil {
		return nil
	}
	delete(c.user.cache, text)
	c.user.inUse[s] = struct{}{}
	return s
}

// Prepare compiles text, which is one statement. Its errors are the driver's,
// or Invalid for what the authorizer refuses.
func (c *Conn) Prepare(text string) (*Statement, error) {
	if s := c.Cached(text); s != nil {
		return s, nil
	}
	s := &Statement{Verb: sqltext.Verb(text), conn: c, text: text}
	if s.Verb == "ALTER" && reserved(sqltext.NewName(text)) { // the authorizer is told only the old name
		return nil, protocol.Errorf(protocol.Invalid, reservedNameMessage)
	}
	return s, s.locked(func() error {
		stmt, err := c.db.Prepare(text)
		if err == nil {
			s.stmt = stmt
			s.ReadOnly = s.stmt.ReadOnly()
			c.user.inUse[s] = struct{}{}
		}
		return err
	})
}

// locked calls into the driver, which compiles again if the schema has changed.
func (s *Statement) locked(call func() error) error {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.db == nil {
		return protocol.Closed()
	}
	c.user.compiling = &s.access
	err := call()
	c.user.compiling = nil
	if err != nil && s.denied != "" {
		return protocol.Errorf(protocol.Invalid, "%s", s.denied)
	}
	return err
}

// Release ends the use of the statement.
func (s *Statement) Release() {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.db == nil {
		return
	}
	delete(c.user.inUse, s)
	if s.Verb == "PRAGMA" {
		c.synchronous = "" // it may have changed that, and durability is the database's to say
	}
	// Others, such as PRAGMA, do their work while they are compiled.
	reusable := slices.Contains([]string{"SELECT", "WITH", "VALUES", "INSERT", "REPLACE", "UPDATE", "DELETE"}, s.Verb)
	if !reusable || s.large || len(s.text) > maxKeptBytes || s.denied != "" || c.user.cache[s.text] != nil {
		_ = s.stmt.Close()
		return
	}
	for text, other := range c.user.cache {
		if len(c.user.cache) < maxCachedStatements {
			break
		}
		delete(c.user.cache, text)
		_ = other.stmt.Close()
	}
	c.user.cache[s.text] = s
}

func (u *userSQL) close() {
	for s := range u.inUse {
		_ = s.stmt.Close()
	}
	for _, s := range u.cache {
		_ = s.stmt.Close()
	}
}

// Control is BEGIN, COMMIT or ROLLBACK for a statement that does that, else "".
func (s *Statement) Control() string {
	if s.Verb == "EXPLAIN" {
		return ""
	}
	return s.control
}

// SetsHeader reports whether the statement is a PRAGMA that stores a value of the
// application's in the file's header. Unlike other pragmas it can run in a transaction.
func (s *Statement) SetsHeader() bool {
	return s.Verb == "PRAGMA" && slices.Contains([]string{"user_version", "application_id", "schema_version"}, s.pragma)
}

// Reads lists the tables that the statement reads, also through views.
func (s *Statement) Reads() []string { return s.reads }

// Inputs is the number of arguments that the statement takes.
func (s *Statement) Inputs() int { return s.stmt.Inputs() }

// rows lets Rows have the methods that describe columns without exporting a field.
type rows = sqlite.Rows

// Rows is a result that is being read.
type Rows struct {
	rows
	statement *Statement
}

// Query starts the statement. Close the rows before releasing it.
func (s *Statement) Query(ctx context.Context, args []driver.NamedValue) (r Rows, err error) {
	if len(args) < s.Inputs() {
		return r, fmt.Errorf("not enough args to execute query: want %d got %d", s.Inputs(), len(args))
	}
	s.large = s.large || argBytes(args) > maxKeptBytes
	err = s.locked(func() error {
		rows, err := s.stmt.Query(ctx, args)
		if err == nil {
			r = Rows{rows, s}
		}
		return err
	})
	return r, err
}

// Next implements driver.Rows.
func (r Rows) Next(dest []driver.Value) error {
	return r.statement.locked(func() error { return r.rows.Next(dest) })
}

// Close implements driver.Rows.
func (r Rows) Close() error {
	r.statement.conn.mu.Lock()
	defer r.statement.conn.mu.Unlock()
	return r.rows.Close()
}

// Each passes visit the rows that are left, in a slice that it reuses.
func (r Rows) Each(visit func([]driver.Value) error) error { return r.each(r.Next, visit) }

// EachWithin is Each with values as they are stored. A row with more than limit
// bytes of text and blobs is [sqlite.ErrLongRow], and is not read.
func (r Rows) EachWithin(limit int, visit func([]driver.Value) error) error {
	return r.each(func(row []driver.Value) error {
		return r.statement.locked(func() error { return r.NextWithin(row, limit) })
	}, visit)
}

func (r Rows) each(next, visit func([]driver.Value) error) error {
	for row := make([]driver.Value, len(r.Columns())); ; {
		err := next(row)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = visit(row)
		}
		if err != nil {
			return err
		}
	}
}

// Effect is what a statement did. It implements driver.Result.
type Effect struct{ rowid, changes int64 }

// LastInsertId implements driver.Result.
func (e Effect) LastInsertId() (int64, error) { return e.rowid, nil }

// RowsAffected implements driver.Result.
func (e Effect) RowsAffected() (int64, error) { return e.changes, nil }

// Run runs the statement to its end, with read to take its rows, and notes the
// tables that it wrote.
func (s *Statement) Run(ctx context.Context, args []driver.NamedValue, read func(Rows) error) (Effect, error) {
	const counters = `SELECT total_changes(), changes(), last_insert_rowid()`
	c := s.conn
	before, err := c.QueryRow(counters)
	if err != nil {
		return Effect{}, err
	}
	rows, err := s.Query(ctx, args)
	if err == nil {
		err = read(rows)
		_ = rows.Close() // it would repeat an error of Next
	}
	after, countErr := c.QueryRow(counters)
	if countErr != nil {
		return Effect{}, errors.Join(err, countErr)
	}
	effect := Effect{rowid: after.Int(2)}
	changed := after.Int(0) != before.Int(0) // also after an error, with OR FAIL
	if changed {
		effect.changes = after.Int(1)
	}
	if changed || err == nil && s.Verb != "EXPLAIN" && slices.Contains(s.writes, SchemaTable) {
		for _, table := range s.writes {
			c.user.written = addName(c.user.written, table)
		}
	}
	return effect, err
}

// addTablesChange makes a change of the tables written so far, and reports whether there were any.
func (tx *Tx) addTablesChange() bool {
	tables := tx.user.written
	if tx.user.written = nil; len(tables) > 0 {
		slices.Sort(tables)
		tx.changes.add(protocol.Change{Op: protocol.OpSQL, Tables: tables})
	}
	return len(tables) > 0
}

// LogTables makes a commit of what users' statements wrote, if anything. The
// returned function, called after Commit, puts last_insert_rowid() back.
func (tx *Tx) LogTables() (restore func(), err error) {
	if tx.user == nil || !tx.addTablesChange() {
		return func() {}, nil
	}
	last, err := tx.QueryRow(`SELECT last_insert_rowid()`)
	if err != nil {
		return nil, err
	}
	return func() { // only an insert can set it
		_ = tx.Do(`CREATE TEMP TABLE IF NOT EXISTS hostd_rowid(one UNIQUE)`)
		_ = tx.Do(`REPLACE INTO temp.hostd_rowid(rowid, one) VALUES(?, 1)`, last[0])
	}, tx.Log("sql-" + strings.ToLower(rand.Text()[:16]))
}
