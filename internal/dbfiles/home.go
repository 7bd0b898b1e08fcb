package dbfiles

import (
	"fmt"
	"os"
	"strings"

	"github.com/hostd/hostd/internal/system"
)

// A database's home is the path by which it was last opened, and so where its
// WAL is. The attribute starts with the file's key, which tells it from a copy's.
const homeAttribute = "hostd.home"

func (f Files) home() string {
	if path, ok := strings.CutPrefix(system.Attribute(f.Path, homeAttribute), f.DB.Key()+" "); ok {
		return path
	}
	return ""
}

func (f Files) claimHome(replace bool) {
	if f.home() != f.Path {
		_ = system.SetAttribute(f.Path, homeAttribute, f.DB.Key()+" "+f.Path, replace) // the wait to be alone guards live members all the same
	}
}

// OneName returns the path by which all members open a file that has several
// hard links, as each would get a WAL of its own.
func OneName(path string) string {
	if system.StateOf(path).Links < 2 {
		return path
	}
	here := Look(path)
	here.claimHome(false)
	home := Look(here.home())
	if home.DB.ID != here.DB.ID || here.WAL.Exists() && !home.WAL.Exists() {
		return path
	}
	return home.Path
}

// Stranded finds the WAL of a database that was moved without it. Its path is "" if there is none.
func (f Files) Stranded() (path string, wal system.FileState) {
	home := f.home()
	if home == "" || f.WAL.Size > 0 {
		return "", wal
	}
	for _, path := range []string{home + "-wal", asidePath(home, f.DB.Key())} {
		wal, stamp := system.StateOf(path), readStamp(path)
		if wal.Size > 0 && wal.ID != f.WAL.ID && stamp.wal == wal.Key() && stamp.db == f.DB.Key() {
			return path, wal
		}
	}
	return "", wal
}

// Fetch moves a stranded WAL beside the database. The caller holds it.
func (f Files) Fetch(path string) error {
	if err := os.Rename(path, f.WALPath()); system.Missing(err) {
		return ErrChanging // a member has just moved its commits into the file
	} else if err != nil {
		return fmt.Errorf("%s was moved without its last commits: move %s to %s (%w)", f.Path, path, f.WALPath(), err)
	}
	return nil
}
