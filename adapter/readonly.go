package adapter

import (
	"cmp"
	"errors"
	"time"

	"github.com/hostd/hostd/internal/dbfiles"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/sqlite"
	"github.com/hostd/hostd/internal/system"
)

// SQLite makes a -wal and a -shm even to read. Those of a process that may not
// write the database would lock its owner out, so such a process makes none. It
// uses the ones that are there, and otherwise reads without locks.

// findObstacle sets f.obstacle, after removing any that it can. Its error may be Busy.
func (f *File) findObstacle(files dbfiles.Files, waited time.Duration) error {
	if f.obstacle = cmp.Or(f.mountedAlone(files), files.Obstacle()); f.obstacle == nil {
		return nil
	}
	if f.policy.HandsOff || !system.Writable(f.path) || len(files.Unwritable()) == 0 {
		return nil
	}
	// Some other reader has left them, or is about to take them away.
	const patience = 200 * time.Millisecond
	if files.Share(); len(files.Unwritable()) > 0 && files.WAL.Size == 0 {
		if c, err := f.open(sqlite.Options{Mode: sqlite.Exclusive}); err == nil {
			_, _ = files.SetAside() // in a sticky directory it cannot be done
			c.abandon()
		}
	}
	if len(files.Unwritable()) == 0 || files.WAL.Size == 0 && waited < patience {
		return dbfiles.ErrChanging
	}
	return nil
}

// mountedAlone is the obstacle of a file whose WAL would be made inside a
// container, where the other members do not look and which may be thrown away.
func (f *File) mountedAlone(files dbfiles.Files) *dbfiles.Obstacle {
	if f.mount.Point != f.path || f.policy.UnsafeFilesystem || files.Whole() && files.Stamped() {
		return nil
	}
	return &dbfiles.Obstacle{
		Cause:  f.path + " is mounted alone, so its commits would go to a -wal file that nobody else sees",
		Remedy: "mount its directory instead or, if nothing else ever opens it, set HOSTD_UNSAFE_FILESYSTEM=1",
	}
}

// Obstacle returns why this process only reads the file, or nil.
func (f *File) Obstacle() *dbfiles.Obstacle { return f.obstacle }

// openToRead is open for a process with an obstacle.
func (f *File) openToRead(options sqlite.Options) (*Conn, error) {
	files := dbfiles.Look(f.path)
	switch {
	case files.WAL.Exists() && files.Shm.Exists(), system.StateOf(f.path + "-journal").Exists():
		// It must not wait for a lock: the member that holds it may be deleting both.
		options.Mode, options.BusyTimeout = sqlite.Guest, 0
		c, err := f.open(options)
		if now := dbfiles.Look(f.path); sqlite.CodeOf(err) == sqlite.CantOpen && now.Shm.ID != files.Shm.ID {
			now.RemoveOwnWAL()
			return nil, dbfiles.ErrChanging
		}
		return c, err
	case files.WAL.Size > 0:
		options.Mode = sqlite.WithoutShm
	default:
		options.Mode = sqlite.WithoutWAL
	}
	c, err := f.open(options)
	if options.Mode == sqlite.WithoutShm { // SQLite makes a WAL if the last member has just deleted it
		files.RemoveOwnWAL()
	}
	if err != nil && files.Overwritten() {
		return nil, dbfiles.ErrChanging
	} else if err == nil {
		c.unlocked = &files
	}
	return c, err
}

// Outdated reports whether the connection reads without locks, and would miss commits made since it opened.
func (c *Conn) Outdated() bool { return c.unlocked != nil && !c.unlocked.Unchanged() }

var errTorn = errors.New("read it again")

// unlessTorn passes on the error of a read, unless the file changed under it.
func (c *Conn) unlessTorn(err error) error {
	if c.unlocked != nil && c.unlocked.Overwritten() {
		return protocol.Errorf(protocol.Failed, "%s was written while this process, which may not lock it, was reading: %w", c.file.path, errTorn)
	}
	return err
}
