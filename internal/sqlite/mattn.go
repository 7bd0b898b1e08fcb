package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"unsafe"

	"github.com/mattn/go-sqlite3"

	_ "github.com/hostd/hostd/internal/sqlite/needcgo" // for its message
)

// Hook is an application's own preparation of a connection.
type Hook func(*sqlite3.SQLiteConn) error

// Version is that of the SQLite in this build, as text and as SQLITE_VERSION_NUMBER.
func Version() (text string, number int) {
	text, number, _ = sqlite3.Version()
	return text, number
}

// SQLDriver returns the driver as database/sql knows it. Libraries choose their dialect by its type.
func SQLDriver() driver.Driver { return &sqlite3.SQLiteDriver{} }

// OpenReadOnly returns a pool on some other program's file, at an absolute path.
// An immutable one is read without locks, and SQLite creates no file beside it.
func OpenReadOnly(path string, immutable bool) (*sql.DB, error) {
	settings := "mode=ro"
	if immutable {
		settings += "&immutable=1"
	}
	return sql.Open("sqlite3", fileURL(path, settings))
}

func fileURL(path, settings string) string {
	return (&url.URL{Scheme: "file", Path: path, RawQuery: settings}).String()
}

var modeSettings = [...]string{
	QueryOnly:    "mode=rw&_query_only=1",
	ReadWrite:    "mode=rw&_sync=FULL",
	Create:       "mode=rwc&_sync=FULL",
	Exclusive:    "mode=rw&_sync=FULL&_locking_mode=EXCLUSIVE",
	NoCheckpoint: "mode=ro",
	Guest:        "mode=ro&readonly_shm=1",
	WithoutWAL:   "mode=ro&immutable=1",
	WithoutShm:   "mode=ro&vfs=unix-none&_locking_mode=EXCLUSIVE",
}

func open(path string, options Options) (Conn, error) {
	settings := fmt.Sprintf("%s&_busy_timeout=%d&_stmt_cache_size=%d&_mutex=no",
		modeSettings[options.Mode], options.BusyTimeout.Milliseconds(), options.CachedStatements)
	if len(options.Settings) > 0 {
		settings = options.Settings.Encode() + "&" + settings // the first of a name counts
	}
	opened, err := OpenBare(fileURL(path, settings), options.Extensions, nil)
	if err != nil {
		return nil, err
	}
	db := opened.(*sqlite3.SQLiteConn)
	conn := &mattnConn{db: db, handle: handleOf(db, "db")}
	if options.Mode == WithoutShm { // with no locks it passes for the last connection, and would delete a WAL that it found empty
		if err := conn.SkipClosingCheckpoint(); err != nil {
			return nil, errors.Join(err, conn.Close())
		}
	}
	return conn, nil
}

func details(err error) (code Code, cause error) {
	e, _ := errors.AsType[sqlite3.Error](err)
	if e.SystemErrno != 0 {
		cause = e.SystemErrno
	}
	return Code(e.Code), cause
}

// Stale reports whether err says that a transaction cannot begin to write, as
// another has committed since it began to read. Its code is Busy, but no wait helps.
func Stale(err error) bool {
	e, _ := errors.AsType[sqlite3.Error](err)
	return e.ExtendedCode == sqlite3.ErrBusySnapshot
}

type mattnConn struct {
	db     *sqlite3.SQLiteConn
	handle unsafe.Pointer // SQLite's
}

// Each wrapper is one pointer, so that putting it in an interface allocates nothing.
type (
	mattnStmt struct{ stmt *sqlite3.SQLiteStmt }
	mattnRows struct{ *sqlite3.SQLiteRows }
)

func (c *mattnConn) Prepare(text string) (Stmt, error) {
	stmt, err := c.db.Prepare(text)
	if err != nil {
		return nil, err
	}
	return mattnStmt{stmt.(*sqlite3.SQLiteStmt)}, nil
}

func (c *mattnConn) Exec(ctx context.Context, text string, args []driver.NamedValue) error {
	_, err := c.db.ExecContext(ctx, text, args)
	return err
}

func (c *mattnConn) Query(ctx context.Context, text string, args []driver.NamedValue) (Rows, error) {
	return wrapRows(c.db.QueryContext(ctx, text, args))
}

func (c *mattnConn) SetAuthorizer(authorize Authorizer) {
	c.db.RegisterAuthorizer(func(action int, first, second, database string) int {
		return int(authorize(Action(action), first, second, database))
	})
}

func (c *mattnConn) CreateFunction(name string, f Function) error {
	return c.db.RegisterFunc(name, f, true)
}

func (c *mattnConn) CreateCounter(name string, read func() int64) error {
	return c.db.RegisterFunc(name, read, false)
}

func (c *mattnConn) BackupTo(to Conn) (Backup, error) {
	backup, err := to.(*mattnConn).db.Backup("main", c.db, "main")
	if err != nil {
		return nil, err
	}
	return backup, nil
}

func (c *mattnConn) AutoCommit() bool         { return c.db.AutoCommit() }
func (c *mattnConn) CallHook(hook Hook) error { return hook(c.db) }
func (c *mattnConn) Close() error             { return c.db.Close() }

func (s mattnStmt) Inputs() int    { return s.stmt.NumInput() }
func (s mattnStmt) ReadOnly() bool { return s.stmt.Readonly() }
func (s mattnStmt) Close() error   { return s.stmt.Close() }

func (s mattnStmt) Exec(args []driver.NamedValue) (int64, error) {
	result, err := s.stmt.ExecContext(context.Background(), args)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// maxQueryArgs bounds the buffer that a statement keeps after Run, in bytes.
const maxQueryArgs = 64 << 10

// Run goes by a query where that is faster. go-sqlite3 binds a query and takes
// its first step in one call into C, where Exec makes one for each argument; and
// a statement without rows has only that step. But a query keeps a buffer as
// large as its largest arguments, so long ones go by Exec.
func (s mattnStmt) Run(args []driver.NamedValue) error {
	size := 0
	for i := range args {
		switch value := args[i].Value.(type) {
		case string:
			size += len(value)
		case []byte:
			size += len(value)
		}
	}
	if len(args) == 0 || size > maxQueryArgs {
		_, err := s.Exec(args)
		return err
	}
	rows, err := s.stmt.QueryContext(context.Background(), args)
	if err != nil {
		return err
	}
	return rows.Close()
}

func (s mattnStmt) Query(ctx context.Context, args []driver.NamedValue) (Rows, error) {
	return wrapRows(s.stmt.QueryContext(ctx, args))
}

func wrapRows(rows driver.Rows, err error) (Rows, error) {
	if err != nil {
		return nil, err
	}
	return mattnRows{rows.(*sqlite3.SQLiteRows)}, nil
}

// IgnoreDeclaredTypes rests on DeclTypes returning the very slice that Next goes by.
func (r mattnRows) IgnoreDeclaredTypes() { clear(r.DeclTypes()) }
