package adapter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hostd/hostd/internal/dbfiles"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/rundir"
	"github.com/hostd/hostd/internal/sqlite"
	"github.com/hostd/hostd/internal/system"
)

// Policy says how a File deals with its surroundings.
type Policy struct {
	// UnsafeFilesystem allows any filesystem, and a file that is mounted alone.
	UnsafeFilesystem bool
	// HandsOff has Load fail with a [dbfiles.Obstacle] where it would move a WAL,
	// and leave permissions as they are.
	HandsOff bool
	// Warn is told of data that was lost or set aside, or that is at risk.
	Warn func(message string)
}

// SetPolicy must be called before any other use.
func (f *File) SetPolicy(policy Policy) { f.policy = policy }

func (f *File) warn(format string, args ...any) {
	if f.policy.Warn != nil {
		f.policy.Warn(fmt.Sprintf(format, args...))
	}
}

// Load makes sure that the file and its WAL are those that all other members
// use, and reads the format and the identity. With needWAL it also insists that
// the file is ready for writers.
func (f *File) Load(ctx context.Context, needWAL bool) error {
	if err := CheckSQLite(); err != nil {
		return err
	}
	const maxVanished = 20
	var last error
	began, vanished := time.Now(), 0
	err := f.WhileBusy(ctx, func() error {
		var files dbfiles.Files
		if files, last = f.admit(ctx, time.Since(began)); last == nil {
			last = f.load(files, needWAL)
		}
		// A member that lets go of a lost file deletes its -wal and -shm, perhaps under SQLite's hands.
		if sqlite.CodeOf(last) == sqlite.IOErr && system.Missing(sqlite.SystemError(last)) && vanished < maxVanished {
			vanished++
			return dbfiles.ErrChanging
		}
		return last
	})
	if errors.Is(last, errInUse) && errors.Is(err, protocol.ErrTimeout) && len(f.Blockers()) == 0 {
		return f.inUseElsewhere()
	}
	return err
}

// load opens files that were admitted. The connection stays open, and while it
// does SQLite keeps the -wal and the -shm.
func (f *File) load(admitted dbfiles.Files, needWAL bool) error {
	c, err := f.connect(readOptions)
	if err != nil {
		return err
	}
	var unsaved rundir.Unsaved
	if admitted.WAL.Size == 0 {
		unsaved = rundir.Of(f.path).Unsaved()
	}
	current, err := c.inspect(needWAL && f.obstacle == nil)
	files := dbfiles.Look(f.path)
	mismatched := c.unlocked == nil && files.Shm.Exists() && files.WAL.Exists() && !files.Whole()
	if files.DB.ID != admitted.DB.ID || mismatched || f.obstacle == nil && len(files.Unwritable()) > 0 {
		c.abandon()
		return dbfiles.ErrChanging
	}
	if err != nil {
		_ = c.Close() // it only read
		return err
	}
	f.checkUnsaved(unsaved, admitted.DB, current.Version)
	if !files.Whole() || c.unlocked != nil {
		files = dbfiles.Files{Path: f.path, DB: files.DB}
	} else if f.obstacle == nil {
		files.Share()
		f.base = files.Stamp(current)
	}
	f.identity, f.id, f.opened = current.Identity, files.DB.ID, files
	f.loss.examined = files.DB.Changed
	f.release(c)
	openFiles.Store(f, f.id)
	return nil
}

// inspect checks the format, notes the page size, and returns what the database has now.
func (c *Conn) inspect(needWAL bool) (current dbfiles.Base, err error) {
	if current.Identity, err = c.identity(); err != nil {
		return current, err
	}
	mode, err := c.QueryRow(`PRAGMA journal_mode`)
	if err != nil {
		return current, err
	}
	if needWAL && mode.Text(0) != "wal" {
		return current, ErrNotReady
	}
	size, err := c.QueryRow(`PRAGMA page_size`)
	if err != nil {
		return current, err
	}
	c.file.pageSize = size.Int(0)
	current.Version, err = c.Version()
	return current, err
}

// connectToCreate opens a file that may be missing. A -wal that was there before
// the file had any content is another database's, and SQLite would delete it.
func (f *File) connectToCreate() (*Conn, error) {
	if f.obstacle != nil {
		return nil, failure(f.obstacle)
	}
	files := dbfiles.Look(f.path)
	if files.DB.Size == 0 {
		if err := f.mountedAlone(files); err != nil {
			return nil, failure(err)
		}
		if err := f.setAside(files); err != nil {
			return nil, err
		}
	}
	c, err := f.connect(createOptions)
	if err != nil || files.DB.Exists() {
		return c, err
	}
	if err := dbfiles.GiveToSudoer(f.path); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}
