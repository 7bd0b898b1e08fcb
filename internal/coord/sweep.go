package coord

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/hostd/hostd/internal/rundir"
	"github.com/hostd/hostd/lockmgr"
)

// A lock's file outlasts its holder, which may be killed. So members sweep as they
// take locks and roles, and a few files stay for the names that are in daily use.
const (
	keptLocks = 8
	// sweepLock is held during a sweep, which takes each free lock for a moment.
	sweepLock = "sweep"
	// sweepWait is how long a TryLock waits for a sweep to end.
	sweepWait = 100 * time.Millisecond
)

// chore is a sweep that is due on first use, and then after as many uses as it
// left files behind, so that a use costs the same however many are held.
type chore struct{ usesLeft atomic.Int64 }

func (c *chore) use(sweep func() (left int)) {
	if c.usesLeft.Add(-1) == -1 {
		c.usesLeft.Store(int64(keptLocks + sweep()))
	}
}

// sweepLocks removes the files of the named locks that nobody holds, and counts the rest.
func sweepLocks(dir *rundir.Dir) (left int) {
	files := dir.LockFiles(userLock)
	if len(files) <= keptLocks {
		return len(files)
	}
	sweeping, err := dir.Locks.TryLock(sweepLock, lockmgr.Exclusive)
	if err != nil {
		return 0
	}
	defer func() { _ = sweeping.Unlock() }()
	for _, file := range files {
		if !dir.RemoveIfFree(file, lockmgr.Exclusive) {
			left++
		}
	}
	return left
}

// tryLock is TryLock that does not take a sweep for a holder.
func tryLock(dir *rundir.Dir, name string, mode lockmgr.Mode) (*lockmgr.Lock, error) {
	lock, err := dir.Locks.TryLock(name, mode)
	if !errors.Is(err, lockmgr.ErrHeld) {
		return lock, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), sweepWait)
	defer cancel()
	if noSweep, err := dir.ExistingLocks.Lock(ctx, sweepLock, lockmgr.Shared); err == nil {
		defer func() { _ = noSweep.Unlock() }()
	}
	return dir.Locks.TryLock(name, mode)
}

// SweepRoles is called before the member stands for a role.
func (s *Locks) SweepRoles(ctx context.Context) {
	s.roleSweep.use(func() int { return s.member.RetireRoles(ctx) })
}
