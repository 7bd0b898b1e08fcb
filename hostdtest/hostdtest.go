// Package hostdtest helps tests that share a hostd database between real
// processes. The processes are the test binary, run again, so TestMain must
// call [Main]. Every helper waits for an event, and fails the test if it does
// not come within a minute: no test needs to sleep.
package hostdtest

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/sqlite"
)

// waitLimit bounds every wait, so that a hang fails its own test.
const waitLimit = time.Minute

// Group is a temporary database and its members.
type Group struct {
	// Path is the database, which does not exist until a member opens it.
	Path string

	t         testing.TB
	mu        sync.Mutex // guards processes
	processes []*Process
}

// New returns a group. When the test ends, its processes are killed and the
// database is checked for consistency.
func New(t testing.TB) *Group {
	t.Helper()
	g := &Group{Path: filepath.Join(t.TempDir(), "test.db"), t: t}
	t.Cleanup(g.verify)
	return g
}

func (g *Group) context() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), waitLimit)
}

func (g *Group) must(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatalf("hostdtest: %v", err)
	}
}

// Open opens a member in the test's own process, and closes it when the test ends.
func (g *Group) Open(options ...hostd.Option) *hostd.DB {
	g.t.Helper()
	db := g.open(options...)
	g.t.Cleanup(func() {
		if err := db.Close(); err != nil {
			g.t.Errorf("hostdtest: %v", err)
		}
	})
	return db
}

func (g *Group) open(options ...hostd.Option) *hostd.DB {
	g.t.Helper()
	ctx, cancel := g.context()
	defer cancel()
	db, err := hostd.Open(ctx, g.Path, options...)
	g.must(err)
	return db
}

// Leader waits until a member that runs leads, and returns its process, or nil
// if that member was not spawned by the group.
func (g *Group) Leader() *Process {
	g.t.Helper()
	db := g.open(hostd.ReadOnly(), hostd.WithName("hostdtest"))
	defer db.Close()
	ctx, cancel := g.context()
	defer cancel()
	for {
		status, err := db.Status(ctx)
		g.must(err)
		if status.Mode == hostd.Follower && status.Leader != nil && !status.Leader.Stopped {
			g.mu.Lock()
			defer g.mu.Unlock()
			if i := slices.IndexFunc(g.processes, func(p *Process) bool { return p.PID == status.Leader.PID }); i >= 0 {
				return g.processes[i]
			}
			return nil
		}
		time.Sleep(2 * time.Millisecond) // a member that does not stand has no event to wait on
	}
}

// await returns once reached says so. It asks at first, and after each commit.
func (g *Group) await(reached func(context.Context, *hostd.DB) (bool, error)) error {
	db := g.open(hostd.ReadOnly(), hostd.WithName("hostdtest"))
	defer db.Close()
	ctx, cancel := g.context()
	defer cancel()
	commits := db.Watch(ctx) // before the first look, so that no commit falls between them
	if done, err := reached(ctx, db); done || err != nil {
		return err
	}
	for _, err := range commits {
		if err != nil {
			return err
		}
		if done, err := reached(ctx, db); done || err != nil {
			return err
		}
	}
	return nil
}

// WaitVersion waits until the database has reached a version.
func (g *Group) WaitVersion(version int64) {
	g.t.Helper()
	if err := g.await(func(ctx context.Context, db *hostd.DB) (bool, error) {
		now, err := db.Version(ctx)
		return now >= version, err
	}); err != nil {
		g.t.Fatalf("hostdtest: waiting for version %d: %v", version, err)
	}
}

// WaitRow waits until a row exists, and returns it.
func (g *Group) WaitRow(collection, key string) (row hostd.Row[json.RawMessage]) {
	g.t.Helper()
	if err := g.await(func(ctx context.Context, db *hostd.DB) (found bool, err error) {
		if row, err = hostd.NewCollection[json.RawMessage](db, collection).Get(ctx, key); errors.Is(err, hostd.ErrNotFound) {
			return false, nil
		}
		return true, err
	}); err != nil {
		g.t.Fatalf("hostdtest: waiting for row %q in %q: %v", key, collection, err)
	}
	return row
}

// verify is registered first, so it runs after every member has gone.
func (g *Group) verify() {
	if _, err := os.Stat(g.Path); err != nil {
		return
	}
	ctx, cancel := g.context()
	defer cancel()
	file := adapter.NewFile(sqlite.Default(), g.Path)
	defer file.Close()
	err := file.Load(ctx, false)
	if err == nil {
		err = file.Snapshot(ctx, func(c *adapter.Conn, _ int64) error {
			faults, err := c.Verify(ctx)
			for _, fault := range faults {
				g.t.Errorf("hostdtest: the database is inconsistent: %s", fault)
			}
			return err
		})
	}
	if err != nil && !errors.Is(err, adapter.ErrNotReady) {
		g.t.Errorf("hostdtest: %v", err)
	}
}
