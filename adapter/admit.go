package adapter

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/hostd/hostd/internal/dbfiles"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/sqlite"
	"github.com/hostd/hostd/internal/system"
)

// errInUse says that the file is open somewhere with another -wal or -shm than
// those at its path. Members notice that within a second, and let go.
var errInUse = fmt.Errorf("%w: the file is open with another WAL", dbfiles.ErrChanging)

func (f *File) inUseElsewhere() error {
	holder := "another process"
	if holders := system.Holders(f.path); len(holders) > 0 {
		holder = holders[0].String()
	}
	return protocol.Errorf(protocol.Timeout, "the deadline passed while %s had %s open with another -wal or -shm than those beside it: "+
		"the file was moved, linked or mounted alone, or one of the three was deleted or replaced. Let that process close it", holder, f.path)
}

// admit decides, before SQLite pairs them, whether the files at the path may be
// opened together, and mends what it can. It sets f.obstacle. Its error may be Busy.
func (f *File) admit(ctx context.Context, waited time.Duration) (dbfiles.Files, error) {
	files := dbfiles.Look(f.path)
	if files.DB.Size == 0 {
		return files, ErrNotReady
	}
	retireOthers(files.DB.ID)
	if !system.Readable(f.path) {
		return files, failure(files.Obstacle())
	}
	if err := f.findObstacle(files, waited); err != nil {
		return files, err
	}
	if !files.Whole() && files.WAL.Size > 0 { // one at a time, as reading it without a -shm drops locks
		release, err := dbfiles.HoldWAL(files.WALPath(), files.WAL)
		if err != nil {
			return files, err
		}
		foreign, err := f.foreignWAL(ctx, files)
		if err == nil && !foreign {
			err = f.beAlone(files)
		}
		if release(); foreign {
			err = f.refuseWAL(files)
		}
		return files, err
	}
	if foreign, err := f.foreignWAL(ctx, files); err != nil {
		return files, err
	} else if foreign {
		return files, f.refuseWAL(files)
	}
	if files.Whole() {
		return files, nil
	}
	if path, wal := files.Stranded(); path != "" {
		return files, f.fetchWAL(files, path, wal)
	}
	return files, f.beAlone(files)
}

// mayMend is false for a process that must leave the files where they are.
func (f *File) mayMend() bool { return f.obstacle == nil && !f.policy.HandsOff }

// beAlone fails unless nobody has the file open: whoever had would be using a
// -wal or a -shm that is not at this path. SQLite's own lock on the main file
// tells, on every system and across containers.
func (f *File) beAlone(files dbfiles.Files) error {
	if f.obstacle != nil && !system.Writable(f.path) {
		return nil // the lock needs write permission, and a reader harms nobody
	}
	c, err := f.open(sqlite.Options{Mode: sqlite.Exclusive})
	switch {
	case Busy(err):
		return errInUse
	case f.obstacle != nil && (sqlite.CodeOf(err) == sqlite.CantOpen || sqlite.CodeOf(err) == sqlite.ReadOnly):
		return nil // the lock was had, but no WAL could be made
	case err != nil:
		return err
	case f.obstacle != nil && files.WAL.Size > 0:
		c.abandon()
		return nil
	}
	if files.MissesWAL() {
		f.warnOfLostWAL()
	}
	files.RemoveShm()
	return c.Close() // which moves the WAL into the file, and deletes it
}

// refuseWAL deals with a WAL that was made for another file.
func (f *File) refuseWAL(files dbfiles.Files) error {
	if !f.mayMend() {
		return failure(&dbfiles.Obstacle{
			Cause:  fmt.Sprintf("%s was replaced, and %s is still the old file's", f.path, files.WALPath()),
			Remedy: "open it with hostd as its owner, which sets that aside; any other program would mix the two",
		})
	}
	if len(system.Holders(f.path)) > 0 { // some other program may be writing to the pair
		return errInUse
	}
	return cmp.Or(f.setAside(files), dbfiles.ErrChanging)
}

func (f *File) setAside(files dbfiles.Files) error {
	kept, err := files.SetAside()
	if err == nil && kept != "" {
		f.warn("%s was moved, deleted or replaced without its -wal file. The old file's last commits are not in the one that is there now. "+
			"They are kept as %s, for the old file: delete that if you no longer need them", f.path, kept)
	}
	return err
}

// fetchWAL brings back the WAL that stayed behind when the database was moved.
func (f *File) fetchWAL(files dbfiles.Files, path string, wal system.FileState) error {
	release, err := dbfiles.HoldWAL(path, wal)
	if err != nil {
		return err
	}
	defer release()
	if err := f.beAlone(files); err != nil {
		return err
	}
	switch {
	case files.DB.Written.After(wal.Written):
		f.warn("%s was moved without its -wal file, and written since. Any commits that are only in %s are lost", f.path, path)
		return nil
	case !f.mayMend():
		return failure(&dbfiles.Obstacle{
			Cause:  fmt.Sprintf("%s was moved, and its last commits are still in %s", f.path, path),
			Remedy: "open it with hostd as its owner, which fetches them",
		})
	}
	return cmp.Or(files.Fetch(path), dbfiles.ErrChanging)
}
