package hostd

import (
	"context"
	"database/sql"
	"errors"

	"github.com/mattn/go-sqlite3"

	"github.com/hostd/hostd/internal/leader"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/sqldriver"
	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/internal/wait"
	"github.com/hostd/hostd/lockmgr"
)

// WithSQLHook prepares each connection that runs the application's SQL, say by
// registering functions. As the leader may lack them, the member then commits
// its sql ops itself.
func WithSQLHook(hook func(*sqlite3.SQLiteConn) error) Option {
	return func(c *openConfig) { c.Hook = hook }
}

// SQL is the op that runs one statement on the application's own tables. It
// takes the arguments that database/sql does. Its result is {"changes":N}, with
// "rows" for RETURNING.
func SQL(statement string, args ...any) Op {
	encoded, err := protocol.SQLArgs(args)
	return protocol.WithError(Op{Kind: OpSQL, SQL: statement, Args: encoded}, err)
}

// SQL returns the member's pool of go-sqlite3 connections, with foreign keys on.
// Closing the DB closes it.
//
// A write, or a transaction that is not ReadOnly, waits its turn on the writer
// lock and runs in this process. If it wrote, it takes a version and watchers
// hear which tables. Reads take no lock. Errors of statements are the driver's own.
func (db *DB) SQL() *sql.DB { return db.sql() }

func (db *DB) newPool(config leader.Config) *sql.DB {
	pool := sql.OpenDB(&sqldriver.Connector{
		File: db.member.File, Writer: db.member.Writer, Hook: config.Hook, ReadOnly: config.Stance == leader.Reading,
	})
	// Closing the pool waits for running statements, which may wait for a lock
	// that only closing the member frees.
	context.AfterFunc(db.life, func() { _ = pool.Close() })
	return pool
}

// Migrate runs the application's migrator while no other process runs its own,
// so that each migration applies once. If a process dies in the middle, the next
// goes on. The migrator must keep its own record of what it has applied.
func (db *DB) Migrate(ctx context.Context, migrate func(context.Context, *sql.DB) error) error {
	const name = "migrate"
	dir := db.member.Dir
	if err := dir.Ensure(); err != nil {
		return protocol.AsError(err)
	}
	waiting, cancel := wait.Bounded(ctx)
	defer cancel()
	lock, err := dir.Locks.Lock(waiting, name, lockmgr.Exclusive)
	if errors.Is(err, context.DeadlineExceeded) {
		for _, pid := range dir.Locks.Holders(name) {
			return protocol.Errorf(protocol.Timeout, "the deadline passed while migrations were run by %s", system.Describe(pid))
		}
	}
	if err != nil {
		return protocol.AsError(err)
	}
	return errors.Join(migrate(ctx, db.SQL()), lock.Unlock())
}
