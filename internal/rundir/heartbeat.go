package rundir

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/lockmgr"
)

// The holder of a role, or a worker, keeps a lock and touches its file. Others block on
// the lock, so they hear at once of an exit, and look at the file's time, so they notice a
// holder that is frozen. A missing file means that the runtime directory was deleted: a
// holder that runs puts it back.

// A timeout is counted in ticks, so that time in which the one who waits did not run is no evidence against the holder.
const (
	TimeoutTicks = 10
	// missingTicks is how long a holder has to put its file back.
	missingTicks = 3
)

// Holder is one that keeps a heartbeat.
type Holder struct {
	Lock    string
	PID     int
	Timeout time.Duration
}

// Verdict is how a wait for a holder has ended.
type Verdict int

// The verdicts.
const (
	Undecided Verdict = iota
	Gone
	Silent
)

// AwaitEnd waits until a holder is gone or frozen. It gives up when ctx ends, or when matters
// says no. That is asked after each tick, and before one if the file is missing.
func (d *Dir) AwaitEnd(ctx context.Context, h Holder, matters func(fileMissing bool) bool) Verdict {
	var last time.Time
	for silent, missing := 0, 0; ; silent++ {
		touched, exists := d.Locks.Touched(h.Lock)
		if !touched.Equal(last) {
			last, silent = touched, 0
		}
		if silent >= TimeoutTicks || exists && time.Since(touched) > h.Timeout && system.Describe(h.PID).Stopped {
			return Silent
		}
		if exists {
			missing = 0
		} else if !matters(true) {
			return Undecided
		} else if missing++; missing > missingTicks || system.Gone(h.PID) {
			return Gone
		}
		tick, cancel := context.WithTimeout(ctx, h.Timeout/TimeoutTicks)
		if exists {
			if lock, err := d.ExistingLocks.Lock(tick, h.Lock, lockmgr.Shared); err == nil {
				cancel()
				_ = lock.Unlock() // closing the file lets go in any case
				return Gone
			} else if errors.Is(err, os.ErrNotExist) { // the file has gone, which says nothing of the holder
				cancel()
				continue
			}
		}
		<-tick.Done()
		cancel()
		if ctx.Err() != nil || !matters(false) {
			return Undecided
		}
	}
}

// Restore returns a holder's lock, which it takes anew if its file was deleted.
func (d *Dir) Restore(name string, lock *lockmgr.Lock) *lockmgr.Lock {
	if !lock.Lost() || d.Ensure() != nil {
		return lock
	}
	// The new lock comes first: those who wait on the old one move over to it.
	renewed, err := d.Locks.TryLock(name, lockmgr.Exclusive)
	if err != nil {
		return lock
	}
	_ = lock.Unlock()
	return renewed
}

// IsHeld reports whether anyone holds a lock exclusively.
func (d *Dir) IsHeld(name string) bool {
	lock, err := d.ExistingLocks.TryLock(name, lockmgr.Shared)
	if err == nil {
		_ = lock.Unlock()
	}
	return errors.Is(err, lockmgr.ErrHeld)
}
