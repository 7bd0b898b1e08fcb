package writer

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/system"
)

func (w *Writer) waitError(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return w.timeout()
	}
	return protocol.AsError(err)
}

// timeout is the error of a write whose deadline passed before it began.
func (w *Writer) timeout() *protocol.Error {
	if blame := w.Blame(); blame != "" {
		return protocol.Errorf(protocol.Timeout, "the deadline passed while %s", blame)
	}
	return protocol.Errorf(protocol.Timeout, "the deadline passed while waiting for the write lock, whose holder cannot be seen from here")
}

// Blame says what keeps writers waiting, or "" if nothing is seen to. A writer
// takes the flock before it waits for SQLite's lock, so the flock is the weakest
// evidence, and none against the member that asks.
func (w *Writer) Blame() string {
	w.mu.Lock()
	paused, committing, flushing := w.pauses > 0, len(w.inCommit) > 0, len(w.ended) > 0
	w.mu.Unlock()
	switch {
	case paused:
		return "this member was paused"
	case committing:
		return "a commit was under way in " + system.Describe(os.Getpid()).String()
	case w.writing.Load():
		return heldBy(system.Describe(os.Getpid()))
	}
	if _, err := os.Lstat(w.file.Path() + "-shm"); err != nil {
		if blame := w.blameOutsideWAL(); blame != "" {
			return blame
		}
	} else if holders := w.file.Blockers(); len(holders) > 0 {
		return heldBy(holders[0])
	}
	if holders := w.flock.OtherHolders(); len(holders) > 0 {
		return heldBy(holders[0])
	}
	if flushing {
		return "the disk was flushing a commit of " + system.Describe(os.Getpid()).String()
	}
	return ""
}

// blameOutsideWAL is for a file that is yet to be switched to WAL, where readers
// keep a writer waiting too. The locks do not tell who of them waits for whom.
func (w *Writer) blameOutsideWAL() string {
	holders := system.Holders(w.file.Path())
	if len(holders) == 0 {
		return ""
	}
	var names []string
	for _, holder := range slices.DeleteFunc(holders, isSelf) {
		names = append(names, holder.String())
	}
	if names == nil {
		names = []string{"another connection of this process"}
	}
	return w.file.Path() + " was being read or written by " + strings.Join(names, " and ")
}

func heldBy(holder system.Process) string {
	blame := "the write lock was held by " + holder.String()
	if isSelf(holder) {
		blame += ", which has a transaction open"
	}
	return blame
}

func isSelf(p system.Process) bool { return p.PID == os.Getpid() }
