package adapter

import (
	"errors"

	"github.com/hostd/hostd/internal/crash"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/sqlite"
	"github.com/hostd/hostd/internal/system"
)

// ErrUncertain wraps an error after which the transaction may be durable or not.
var ErrUncertain = errors.New("the commit may not have reached the database")

type uncertain struct{ error }

func (u uncertain) Unwrap() []error { return []error{ErrUncertain, u.error} }

// Committed is a transaction that has ended, but of which nobody may be told
// before [File.Settle]. The zero value is none.
type Committed struct {
	// Entries are what it logged.
	Entries []protocol.Entry
	// FramesBefore and FramesAfter are the WAL's length as it began and ended.
	FramesBefore, FramesAfter int64
	// NeedsFlush says that it wrote, or went by, what may not be durable yet.
	NeedsFlush bool
	// CheckpointDue says that [File.Checkpoint] falls to this member.
	CheckpointDue bool

	version  int64
	mainFile system.FileState
}

// Commit ends the transaction, whatever it returns. Unless an error wraps
// ErrUncertain, nothing was written.
func (tx *Tx) Commit() (Committed, error) {
	defer tx.Rollback()
	if err := tx.rekey(); err != nil {
		return Committed{}, err
	}
	if err := tx.finishHistory(); err != nil {
		return Committed{}, err
	}
	if err := tx.prune(); err != nil {
		return Committed{}, err
	}
	crash.At(crash.BeforeCommit)
	err := tx.runCommit()
	crash.At(crash.AfterCommit)
	if code := sqlite.CodeOf(err); code == sqlite.Full || code == sqlite.Constraint {
		return Committed{}, err // the frame that commits is written last, so it was not
	} else if err != nil {
		return Committed{}, uncertain{tx.file.Explain(err)}
	}
	tx.committed = true
	dataVersion, wal := tx.state()
	if tx.keepBaseline {
		next := tx.baseline
		next.start, next.dataVersion, tx.lastBaseline = tx.head, dataVersion, &next
	}
	mayRestOnUnflushed := wal.Commits != tx.wal.Commits || wal == (sqlite.WALState{}) || tx.recalled || tx.head.version > tx.file.flusher.version.Load()
	return Committed{
		Entries: tx.entries, FramesBefore: tx.wal.Frames, FramesAfter: wal.Frames,
		NeedsFlush: tx.durability == Full && mayRestOnUnflushed, CheckpointDue: tx.checkpointDue(wal.Frames),
		version: tx.head.version, mainFile: tx.mainFile,
	}, nil
}

func (c *Conn) runCommit() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	s, err := c.prepared(`COMMIT`, nil)
	if err != nil {
		return err
	}
	return c.db.RunCommit(s)
}

// Settle makes transactions durable, with one flush at most. Call it once the
// writer lock is let go. Its error wraps ErrUncertain.
func (f *File) Settle(all ...Committed) error {
	flush, version := false, int64(0)
	for _, c := range all {
		flush, version = flush || c.NeedsFlush, max(version, c.version)
	}
	if flush {
		if err := f.Flush(); err != nil {
			return uncertain{f.Explain(err)}
		}
		f.flusher.reached(version)
	}
	// A commit to a file that was deleted meanwhile succeeds, but nobody will find it.
	if err := f.Check(); err != nil {
		return uncertain{f.Explain(err)}
	}
	for _, c := range all {
		if len(c.Entries) > 0 {
			f.noteUnsaved(c.mainFile, c.version)
		}
	}
	return nil
}
