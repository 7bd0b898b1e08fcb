package rundir

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/hostd/hostd/lockmgr"
)

// LockFiles lists the names of the lock files that start with a prefix.
func (d *Dir) LockFiles(prefix string) (names []string) {
	listed, _ := os.ReadDir(d.LocksPath()) // a directory that cannot be read has none
	for _, file := range listed {
		if strings.HasPrefix(file.Name(), prefix) && file.Type().IsRegular() {
			names = append(names, file.Name())
		}
	}
	return names
}

// RemoveIfFree removes one of LockFiles if it can take the lock in this mode, and
// reports whether it did. That makes no two holders: whoever has opened the file
// meanwhile looks, once it has the lock, whether the name still leads there.
func (d *Dir) RemoveIfFree(name string, mode lockmgr.Mode) bool {
	file := flock.New(filepath.Join(d.LocksPath(), name), flock.SetFlag(os.O_RDONLY))
	try := file.TryLock
	if mode == lockmgr.Shared {
		try = file.TryRLock
	}
	if taken, _ := try(); !taken {
		return false
	}
	defer file.Close()
	held, heldErr := file.Stat()
	named, namedErr := os.Lstat(file.Path())
	return heldErr == nil && namedErr == nil && os.SameFile(held, named) && os.Remove(file.Path()) == nil
}
