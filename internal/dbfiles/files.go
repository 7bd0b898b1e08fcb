// Package dbfiles knows whether a database, its -wal and its -shm belong
// together, and who may write them. SQLite pairs the three by name alone, and
// so replays any WAL that it finds into whichever file has the name.
//
// Members write what belongs together into extended attributes, which stay with
// a file when it is renamed or linked, and end with it. Where a filesystem has
// none, or another program made the files, there is no stamp to go by.
//
// Nothing here opens the database or the -shm while a connection may be open:
// closing either would drop this process's locks on it.
package dbfiles

import "github.com/hostd/hostd/internal/system"

// Files is a database and the two files beside it, at one moment.
type Files struct {
	Path         string
	DB, WAL, Shm system.FileState
	// walStamp and shmStamp are zero unless they were written on these very
	// files, and not copied along with them.
	walStamp, shmStamp Stamp
}

// Look examines the files at a resolved path. It takes the database last: if
// that is then missing or empty, the others are older than whatever comes there.
func Look(path string) Files {
	f := Files{Path: path}
	f.Shm, f.WAL, f.DB = system.StateOf(f.ShmPath()), system.StateOf(f.WALPath()), system.StateOf(path)
	if stamp := readStamp(f.WALPath()); stamp.wal == f.WAL.Key() {
		f.walStamp = stamp
	}
	if stamp := readStamp(f.ShmPath()); stamp.shm == f.Shm.Key() {
		f.shmStamp = stamp
	}
	return f
}

// WALPath is where SQLite looks for the WAL.
func (f Files) WALPath() string { return f.Path + "-wal" }

// ShmPath is where SQLite looks for the WAL's index.
func (f Files) ShmPath() string { return f.Path + "-shm" }

// Stamped reports whether a member has said whose the WAL is.
func (f Files) Stamped() bool { return f.walStamp != Stamp{} }

// Foreign reports whether the WAL was made for another file than the one that is there.
func (f Files) Foreign() bool { return f.Stamped() && f.walStamp.db != f.DB.Key() }

// Whole reports whether all three are there, and no stamp speaks against it.
// Whoever has the database open is then taken to use these.
func (f Files) Whole() bool {
	agrees := func(s Stamp) bool { return s == Stamp{} || s.names == f.names() }
	return f.WAL.Exists() && f.Shm.Exists() && agrees(f.walStamp) && agrees(f.shmStamp)
}

// ChangedAfterWAL reports whether the database was touched after the WAL's last
// commit, or an unstamped WAL was put in its place after that. A checkpoint
// does that, and so does a copy over either file.
func (f Files) ChangedAfterWAL() bool {
	return !f.DB.Changed.Before(f.WAL.Written) || !f.Stamped() && f.WAL.Changed.After(f.WAL.Written)
}

// Unchanged reports whether the database and its WAL are still as they were.
func (f Files) Unchanged() bool {
	return same(f.DB, system.StateOf(f.Path)) && same(f.WAL, system.StateOf(f.WALPath()))
}

// Overwritten reports whether what was read without locks since the look may be torn.
// A new WAL tears nothing, but makes the files no longer [Files.Unchanged].
func (f Files) Overwritten() bool {
	return !same(f.DB, system.StateOf(f.Path)) || f.WAL.Size > 0 && !same(f.WAL, system.StateOf(f.WALPath()))
}

func same(was, is system.FileState) bool {
	return was.ID == is.ID && was.Size == is.Size && was.Written.Equal(is.Written)
}
