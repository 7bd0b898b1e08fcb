package hostd

import (
	"context"
	"database/sql"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/leader"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/sqlite"
)

// DB is one member of a database's group. It is safe for concurrent use. Two
// in one process are two members.
type DB struct {
	member *leader.Member
	logger *slog.Logger
	locks  lockSet
	// published holds the count of the member's messages; a Publish takes it out while it sends.
	published chan int64

	schemas declaredSchemas
	// By collection: the member's *Registration, and its *asker. By collection
	// and id: how to end a remote query.
	sources, askers, remoteQueries sync.Map

	sql     func() *sql.DB
	sqlHook sqlite.Hook

	// life ends when Close is called, which then waits for tasks before it
	// closes the member, so that they can still commit as they finish.
	life  context.Context // the member's lifetime
	end   context.CancelFunc
	mu    sync.Mutex // orders the start of tasks against end
	tasks sync.WaitGroup
	close func() error

	syncListeners syncListeners
}

// Open opens the database at path, creating it if need be, and joins the other
// processes that have it open. An existing SQLite file gains hostd's tables and
// is switched to WAL. ctx bounds only the opening.
func Open(ctx context.Context, path string, options ...Option) (*DB, error) {
	config := openConfig{unsafeFilesystem: os.Getenv("HOSTD_UNSAFE_FILESYSTEM") == "1"}
	for _, option := range options {
		option(&config)
	}
	if err := config.check(); err != nil {
		return nil, err
	}
	if config.Name == "" && len(os.Args) > 0 {
		config.Name = filepath.Base(os.Args[0])
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	path, err := adapter.Resolve(path)
	if err == nil && !config.unsafeFilesystem {
		err = adapter.CheckFilesystem(path)
	}
	if err != nil {
		return nil, protocol.AsError(err)
	}
	member, err := leader.Open(ctx, path, config.Config)
	if err != nil {
		return nil, err
	}
	db := &DB{member: member, logger: config.Logger}
	db.published = make(chan int64, 1)
	db.published <- 0
	db.life, db.end = context.WithCancel(context.Background())
	db.sql, db.sqlHook = sync.OnceValue(func() *sql.DB { return db.newPool(config.Config) }), config.Hook
	db.close = sync.OnceValue(func() error {
		db.mu.Lock()
		db.end()
		db.mu.Unlock()
		db.tasks.Wait()
		defer db.locks.close() // after the commits that they guard
		return member.Close()
	})
	if err := db.startSyncs(ctx, config.syncs); err != nil {
		_ = db.Close()
		return nil, err
	}
	return db, nil
}

// Close waits up to 5 s for commits in flight, passes the member's roles on,
// ends its watches, and closes the file. Afterwards nothing of this member
// touches the directory. Calling it again does nothing.
func (db *DB) Close() error { return db.close() }

// spawn runs a task of the member's own, which must end soon after its context.
func (db *DB) spawn(task func(context.Context)) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.life.Err() != nil {
		return protocol.Closed()
	}
	db.tasks.Go(func() { task(db.life) })
	return nil
}

// Path is the database's absolute path, with links resolved.
func (db *DB) Path() string { return db.member.File.Path() }

// Identity names the database's history. A version means something only
// together with it: a backup, or a new file at the same path, has another.
func (db *DB) Identity() string { return db.member.File.Identity() }

// Version is the number of commits so far.
func (db *DB) Version(ctx context.Context) (int64, error) {
	return read(ctx, db, (*adapter.Conn).Version)
}

// Settings returns the database's settings.
func (db *DB) Settings(ctx context.Context) (Settings, error) {
	s, err := read(ctx, db, (*adapter.Conn).Settings)
	return Settings{Durability(s.Synchronous), s.LogCommits, s.LogBytes, s.Receipts}, err
}

// Pause makes it safe to stop the process, as on Ctrl-Z: it finishes the batch
// under way, hands its roles over and leaves the bus. Commits wait until
// resume is called.
func (db *DB) Pause(ctx context.Context) (resume func(), err error) { return db.member.Pause(ctx) }

// CollectionInfo describes a collection.
type CollectionInfo struct {
	Name string `json:"name"`
	Rows int64  `json:"rows"`
}

// Collections lists, by name, the collections that have rows or metadata.
func (db *DB) Collections(ctx context.Context) ([]CollectionInfo, error) {
	return read(ctx, db, func(c *adapter.Conn) ([]CollectionInfo, error) {
		all := []CollectionInfo{}
		err := c.Collections(ctx, func(name string, rows int64) { all = append(all, CollectionInfo{name, rows}) })
		return all, err
	})
}

// read runs a short read on one of the member's connections.
func read[T any](ctx context.Context, db *DB, query func(*adapter.Conn) (T, error)) (result T, err error) {
	err = db.member.File.Read(ctx, func(c *adapter.Conn) (err error) {
		result, err = query(c)
		return err
	})
	return result, err
}
