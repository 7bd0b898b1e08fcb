package adapter

import (
	"database/sql/driver"
	"fmt"
	"slices"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/sqlite"
	"github.com/hostd/hostd/internal/sqltext"
)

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
	// finished says that its last rows were read to their end.
	finished bool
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

// Forget has the next Prepare of text compile it, and so notice a change of the schema.
func (c *Conn) Forget(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.user.cache[text]; s != nil && c.db != nil {
		delete(c.user.cache, text)
		_ = s.stmt.Close()
	}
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
	if err := s.compile(text); err != nil {
		return nil, err
	}
	if standIn := s.standIn(); standIn != "" {
		s.Release()
		if err := s.compile(standIn); err != nil {
			return nil, err
		}
	}
	if s.Verb == "PRAGMA" && s.pragma == "journal_mode" && s.pragmaValue == "" {
		s.ReadOnly = true // SQLite does not tell the question from the order
	}
	return s, nil
}

func (s *Statement) compile(text string) error {
	c := s.conn
	s.access = access{}
	return s.locked(func() error {
		stmt, err := c.db.Prepare(text)
		if err == nil {
			s.stmt = stmt
			s.ReadOnly = s.stmt.ReadOnly()
			c.user.inUse[s] = struct{}{}
		}
		return err
	})
}

// standIn returns the statement that answers for a pragma which hostd keeps from SQLite, or "".
func (s *Statement) standIn() string {
	switch {
	case s.Verb != "PRAGMA":
		return ""
	case s.pragma == "busy_timeout":
		return fmt.Sprintf("SELECT %d AS timeout", s.conn.user.busyTimeout)
	case s.asksSynchronous && s.conn.synchronous == Normal && s.conn.durability == Full:
		return "SELECT 2 AS synchronous" // hostd flushes in SQLite's place
	case s.ignored:
		return "PRAGMA main." + s.pragma
	}
	return ""
}

// locked calls into the driver, which compiles again if the schema has changed.
func (s *Statement) locked(call func() error) error {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.db == nil {
		return c.file.whyClosed()
	}
	c.user.compiling = &s.access
	err := call()
	c.user.compiling = nil
	if err != nil && s.denied != "" {
		return protocol.Errorf(protocol.Invalid, "%s", s.denied)
	} else if tag := sqlite.MissingTag(err); tag != "" {
		return fmt.Errorf("%w: this program's SQLite lacks it; build it with -tags %s", err, tag)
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
	switch {
	case s.pragma == "synchronous" && s.pragmaValue != "":
		c.synchronous = "" // it may have changed that, and durability is not a statement's to say
	case s.pragma == "query_only":
		c.user.queryOnly = nil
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

// Savepoint gives what a statement does to which savepoint: BEGIN, RELEASE or ROLLBACK. Others give "".
func (s *Statement) Savepoint() (action, name string) {
	if s.Verb == "EXPLAIN" {
		return "", ""
	}
	return s.savepointAction, s.savepoint
}

// Pragma gives a PRAGMA's name and argument, in lower case. Others give "".
func (s *Statement) Pragma() (name, argument string) {
	if s.Verb != "PRAGMA" {
		return "", ""
	}
	return s.pragma, s.pragmaValue
}

// ChangesRows reports whether the statement is of a kind that sets changes().
func (s *Statement) ChangesRows() bool {
	return !s.ReadOnly && slices.Contains([]string{"INSERT", "REPLACE", "UPDATE", "DELETE", "WITH"}, s.Verb)
}

// Inputs is the number of arguments that the statement takes.
func (s *Statement) Inputs() int { return s.stmt.Inputs() }
