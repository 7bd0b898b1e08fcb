package member

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/adapter/outbox"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/rundir"
	"github.com/hostd/hostd/internal/sqlite"
	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/internal/tail"
	"github.com/hostd/hostd/internal/wait"
	"github.com/hostd/hostd/leader"
	"github.com/hostd/hostd/writer"
)

// Config sets up a member. Its zero value is a candidate for leader, with the defaults.
type Config struct {
	Name          string
	Participation leader.Participation
	// MustExist refuses to create the file.
	MustExist bool
	// NoBus keeps the member off the socket.
	NoBus bool
	// UnsafeFilesystem allows a filesystem on which locks or shared memory may not work.
	UnsafeFilesystem bool
	// Settings that are not zero are stored in the database.
	Settings adapter.Settings
	// Hook prepares each connection that runs users' SQL.
	Hook   sqlite.Hook
	Logger *slog.Logger

	roleTimeout time.Duration
}

// WithRoleTimeout makes a hostd.Option, for tests, that shortens how long a
// frozen member keeps a role. Call it as WithRoleTimeout[hostd.Option](d).
func WithRoleTimeout[Option ~func(C), C interface{ setRoleTimeout(time.Duration) }](d time.Duration) Option {
	return func(c C) { c.setRoleTimeout(d) }
}

func (c *Config) setRoleTimeout(d time.Duration) { c.roleTimeout = d }

func (c *Config) check() error {
	s := c.Settings
	switch {
	case s.Synchronous != "" && s.Synchronous != adapter.Full && s.Synchronous != adapter.Normal:
		return protocol.Errorf(protocol.Invalid, "the durability must be full or normal, not %q", s.Synchronous)
	case s.LogCommits < 0 || s.LogBytes < 0 || s.Receipts != 0 && s.Receipts < time.Millisecond:
		return protocol.Errorf(protocol.Invalid, "retention limits must be positive, and receipts be kept for 1 ms or more")
	case c.Name != "":
		return protocol.CheckText("member's name", c.Name, protocol.MaxName)
	}
	return nil
}

// Open opens the database at path. A candidate has usually joined the others
// when it returns; any other member joins when it first needs to.
func Open(ctx context.Context, path string, config Config) (*Member, error) {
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
	if err == nil && !config.UnsafeFilesystem && !adapter.UnsafeFilesystemAllowed() {
		err = adapter.CheckFilesystem(path)
	}
	if err != nil {
		return nil, protocol.AsError(err)
	}
	m := assemble(path, config)
	if err := m.load(ctx); err != nil {
		return nil, protocol.AsError(errors.Join(err, m.Close()))
	}
	if m.Candidate() {
		// An election needs the write lock. If that is stuck, reads must still go on.
		const joinWait = 2 * time.Second
		joining, cancel := context.WithTimeout(ctx, joinWait)
		defer cancel()
		_, _ = m.router.Route(joining)
	}
	return m, nil
}

// assemble connects the parts of a member, none of which has touched the disk yet.
func assemble(path string, config Config) *Member {
	m := &Member{id: strings.ToLower(rand.Text()[:12]), config: config, dir: rundir.Of(path)}
	m.file = adapter.NewFile(sqlite.Default(), path, outbox.Observe) // the observers of each commit
	m.life, m.end = context.WithCancel(context.Background())
	m.close = sync.OnceValue(m.shutDown)
	// The writer and the log call the router, which is made from them.
	m.writer = writer.New(m.file, m.dir, writer.Config{
		Done: func(answers []writer.Answer, entries []protocol.Entry) { m.router.Committed(answers, entries) },
		Hook: config.Hook,
	})
	m.log = tail.New(m.file, m.dir, config.Logger, func() func() { return m.router.SubscribeCommits() })
	self := leader.Config{
		ID: m.id, Name: config.Name, Participation: config.Participation, NoBus: config.NoBus,
		OwnSQL: config.Hook != nil, RoleTimeout: config.roleTimeout, Logger: config.Logger,
	}
	m.router = leader.Join(m.file, m.dir, m.writer, m.log, self)
	m.roles = leader.NewRoles(m.file, m.dir, m.writer, self)
	return m
}

// load checks the file, adds the tables if it lacks them, and stores the settings.
func (m *Member) load(ctx context.Context) error {
	if err := m.awaitPredecessors(ctx); err != nil {
		return err
	}
	reading := m.ReadOnly()
	err := m.file.Load(ctx, !reading)
	if errors.Is(err, adapter.ErrNotReady) {
		switch {
		case m.file.Empty() && (reading || m.config.MustExist):
			return protocol.Errorf(protocol.NotFound, "there is no database at %s", m.file.Path())
		case reading:
			return protocol.Errorf(protocol.NotFound, "%s has no hostd tables yet: the first write adds them", m.file.Path())
		}
		if err = m.file.CheckWritable(); err == nil {
			err = m.writer.Create(ctx)
		}
		if err == nil {
			err = m.file.Load(ctx, true)
		}
	}
	if err != nil || reading || m.config.Settings == (adapter.Settings{}) {
		return err
	}
	var stored adapter.Settings
	if err := m.file.Read(ctx, func(c *adapter.Conn) (err error) { stored, err = c.Settings(); return err }); err != nil {
		return err
	}
	if m.config.Settings.Over(stored) == stored {
		return nil
	}
	return m.writer.Update(ctx, func(tx *adapter.Tx) error { return tx.Configure(m.config.Settings) })
}

// awaitPredecessors waits while the members of a replaced database still use
// the -wal and -shm at its path: SQLite would mix them into the new file. They
// notice within a poll, and remove both.
func (m *Member) awaitPredecessors(ctx context.Context) error {
	path := m.file.Path()
	id, err := system.Identify(path)
	if err != nil || !leader.HadOtherFile(m.dir, id.Inode) {
		return nil //nolint:nilerr // a missing file has no predecessor to fear
	}
	const limit, poll = 3 * time.Second, 50 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		old := system.Holders(path + "-shm")
		if len(old) == 0 || m.file.Empty() || len(system.Holders(path)) > 0 {
			return nil
		}
		if !wait.Sleep(ctx, poll) {
			return protocol.Errorf(protocol.Failed, "%s was replaced, but the old file's -wal and -shm are still in use by %s", path, old[0])
		}
	}
}
