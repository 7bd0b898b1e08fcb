package adapter

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/hostd/hostd/internal/system"
)

// flushWAL makes all that is in the WAL durable. It comes before an answer from a
// receipt: a writer that was killed before its flush leaves a commit that SQLite
// recovers from memory, and that a power loss would still undo.
func (f *File) flushWAL() error {
	if f.obstacle != nil {
		return nil //nolint:nilerr // the disk may be one that cannot be written
	}
	if err := flush(f.path + "-wal"); err != nil && !system.Missing(err) {
		return err
	}
	return flush(filepath.Dir(f.path)) // the killed writer may have made the WAL
}

// flush must not be given the database or its -shm: closing either would drop SQLite's locks.
func flush(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
