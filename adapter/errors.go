package adapter

import (
	"errors"
	"path/filepath"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/sqlite"
	"github.com/hostd/hostd/internal/system"
)

// Busy reports whether err only says that another connection holds a lock.
func Busy(err error) bool {
	code := sqlite.CodeOf(err)
	return code == sqlite.Busy || code == sqlite.Protocol
}

// Explain turns an error of SQLite or the system into one that names the file,
// the cause and the remedy.
func (f *File) Explain(err error) *protocol.Error {
	code := sqlite.CodeOf(err)
	if _, explained := errors.AsType[*protocol.Error](err); code == sqlite.None || explained {
		return protocol.AsError(err)
	}
	switch {
	case code == sqlite.NotADB:
		return protocol.Errorf(protocol.Invalid, "%s is not a SQLite database: check the path", f.path)
	case code == sqlite.Full, system.DiskFull(sqlite.SystemError(err)):
		return protocol.Errorf(protocol.Failed, "the disk that holds %s is full: free some space and try again", f.path)
	case code == sqlite.Constraint: // a deferred one, at COMMIT
		return protocol.Coded(protocol.Conflict, protocol.CodeUnique, "%s", err)
	case code == sqlite.Corrupt:
		return protocol.Errorf(protocol.Failed, "%s is damaged (%w): run `hostd doctor`, and restore a backup", f.path, err)
	case code == sqlite.ReadOnly, code == sqlite.CantOpen:
		if dir := filepath.Dir(f.path); !system.Writable(dir) {
			return readOnlyDirectory(dir)
		}
		return protocol.Errorf(protocol.Failed, "%s cannot be opened or written (%w): check its permissions, and those of its -wal and -shm files", f.path, err)
	}
	return protocol.Errorf(protocol.Failed, "%s: %w", f.path, err)
}

func readOnlyDirectory(dir string) *protocol.Error {
	return protocol.Errorf(protocol.Failed, "the directory %s is read-only, and SQLite needs to create files in it: get write permission, or use another path", dir)
}

// explained is Explain for a function that returns error.
func (f *File) explained(err error) error {
	if err == nil {
		return nil
	}
	return f.Explain(err)
}

// isRejection reports whether err is a verdict on the request, as opposed to a
// failure of the machine.
func isRejection(err error) bool {
	e, ok := errors.AsType[*protocol.Error](err)
	return ok && (e.Kind == protocol.Conflict || e.Kind == protocol.Invalid || e.Kind == protocol.NotFound)
}

// Refused reports whether an error of PutRow or DeleteRow is a verdict on that
// row, such as a unique index's, and leaves the transaction usable.
func Refused(err error) bool { return isRejection(err) || sqlite.CodeOf(err) == sqlite.Constraint }
