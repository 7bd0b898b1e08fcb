package adapter

import (
	"cmp"
	"errors"

	"github.com/hostd/hostd/internal/dbfiles"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/sqlite"
	"github.com/hostd/hostd/internal/system"
)

// Busy reports whether err only says that another connection holds a lock, or
// that another member is busy with the files.
func Busy(err error) bool {
	code := sqlite.CodeOf(err)
	return code == sqlite.Busy || code == sqlite.Protocol || errors.Is(err, dbfiles.ErrChanging)
}

// Explain turns an error of SQLite or the system into one that names the file,
// the cause and the remedy.
func (f *File) Explain(err error) *protocol.Error {
	if _, explained := errors.AsType[*protocol.Error](err); explained {
		return protocol.AsError(err)
	}
	switch code := sqlite.CodeOf(err); {
	case system.OutOfDescriptors(err), system.OutOfDescriptors(sqlite.SystemError(err)):
		return protocol.Errorf(protocol.Failed, "%s cannot be used, as this process has too many open files: close some, or raise the limit with `ulimit -n`", f.path)
	case code == sqlite.None:
		return protocol.AsError(err)
	case (code == sqlite.IOErr || code == sqlite.CantOpen || code == sqlite.ReadOnly) && f.identity != "" && f.Check() != nil:
		return protocol.AsError(f.Check())
	case code == sqlite.NotADB:
		return protocol.Errorf(protocol.Invalid, "%s is not a SQLite database: check the path", f.path)
	case code == sqlite.Full, system.DiskFull(sqlite.SystemError(err)):
		return protocol.Errorf(protocol.Failed, "the disk that holds %s is full: free some space and try again", f.path)
	case code == sqlite.Constraint: // a deferred one at COMMIT, or a script's
		return protocol.Coded(protocol.Conflict, protocol.CodeUnique, "%s", err)
	case code == sqlite.Corrupt:
		return protocol.Errorf(protocol.Failed, "%s is damaged (%w): run `hostd doctor`, and restore a backup", f.path, err)
	case code == sqlite.ReadOnly, code == sqlite.CantOpen:
		if obstacle := cmp.Or(f.obstacle, dbfiles.Look(f.path).Obstacle()); obstacle != nil {
			return failure(obstacle)
		}
		return protocol.Errorf(protocol.Failed, "%s cannot be opened or written (%w): check its permissions, and those of its -wal and -shm files", f.path, err)
	}
	return protocol.Errorf(protocol.Failed, "%s: %w", f.path, err)
}

// Explain is that of the connection's file.
func (c *Conn) Explain(err error) *protocol.Error { return c.file.Explain(err) }

func failure(obstacle *dbfiles.Obstacle) *protocol.Error {
	return protocol.Errorf(protocol.Failed, "%w", obstacle)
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
