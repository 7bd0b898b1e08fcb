package leader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/hostd/hostd/internal/rundir"
	"github.com/hostd/hostd/internal/wait"
	"github.com/hostd/hostd/writer"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/lockmgr"
)

// A role other than the leadership needs no bus. Its holder keeps a lock that
// is named after the stored term, and touches the lock's file. Candidates block
// on that lock, so they hear at once of an exit, and look at the file's time,
// so they notice a frozen holder. The file outlasts its lock until the next
// term: a missing one means that the runtime directory was deleted, and a
// holder that runs puts it back.

// The timeout is counted in ticks, so that time in which a candidate did not run is
// no evidence against the holder.
const (
	defaultTimeout = 10 * time.Second
	timeoutTicks   = 10
	heartbeatTicks = 3
)

// Roles are a member's offers to hold roles. It is safe for concurrent use.
type Roles struct {
	config Config
	file   *adapter.File
	dir    *rundir.Dir
	writer *writer.Writer
	offers offers
}

// NewRoles returns the roles of a member that holds none yet.
func NewRoles(file *adapter.File, dir *rundir.Dir, w *writer.Writer, config Config) *Roles {
	return &Roles{config: config, file: file, dir: dir, writer: w}
}

// Pause gives up all roles, and stands for none until resume is called, once.
func (r *Roles) Pause(ctx context.Context) (resume func()) { return r.offers.pause(ctx) }

// Close gives up all roles for good.
func (r *Roles) Close() { r.offers.close() }

func (r *Roles) timeout() time.Duration { return cmp.Or(r.config.RoleTimeout, defaultTimeout) }

// roleLock has the winner in it, so that a candidate that freezes before it
// has won blocks nobody.
func roleLock(term adapter.Term) string {
	return fmt.Sprintf("role-%s-%d-%s", term.Member, term.Number, term.Role)
}

// Lead stands for a role, and runs job on the caller's goroutine while the
// member holds it. If the role is lost, job's context ends with a cause coded
// "fenced", and the member stands again once job has returned. Otherwise Lead
// gives the role up and returns job's error. It also ends with ctx and Close.
//
// job's context carries the term's fence, which every write checks.
func (r *Roles) Lead(ctx context.Context, role string, job func(ctx context.Context, term int64) error) error {
	if r.config.Participation == ReadOnly {
		return protocol.Errorf(protocol.Invalid, "a member that was opened read-only cannot hold a role")
	}
	for {
		offer, err := r.offers.add(ctx)
		if err != nil {
			return err
		}
		again, err := r.runOffer(offer, role, job)
		if !again {
			return err
		}
	}
}

func (r *Roles) runOffer(o *offer, role string, job func(context.Context, int64) error) (again bool, err error) {
	defer r.offers.remove(o)
	term, lock, err := r.win(o.ctx, role)
	if err != nil {
		close(o.gone)
		if o.ctx.Err() != nil {
			return true, nil // the next offer fails, or waits, as the cause demands
		}
		return false, protocol.AsError(err)
	}
	r.config.Logger.Debug("won a role", "role", role, "term", term.Number)
	go r.heartbeat(o, term, lock)
	defer func() { o.dismiss(); <-o.gone }()
	err = job(writer.WithFence(o.ctx, r.file.Path(), protocol.Fence{Role: role, Term: term.Number}), term.Number)
	if o.ctx.Err() == nil && err != nil { // job may have met the fence before heartbeat looked
		if lost := r.checkTerm(term); lost != nil {
			o.cancel(lost)
		}
	}
	return o.ctx.Err() != nil && o.caller.Err() == nil, err
}

func (r *Roles) storedTerm(ctx context.Context, role string) (term adapter.Term, err error) {
	if err = r.file.Check(); err == nil {
		err = r.file.Read(ctx, func(c *adapter.Conn) (err error) { term, err = c.Term(role); return err })
	}
	return term, err
}

// win returns once the member holds the role.
func (r *Roles) win(ctx context.Context, role string) (adapter.Term, *lockmgr.Lock, error) {
	var before adapter.Term
	for {
		stored, err := r.storedTerm(ctx, role)
		if err = cmp.Or(ctx.Err(), err); err == nil {
			err = r.dir.Ensure()
		}
		if err == nil && before.Member != "" && before.Number != stored.Number {
			_ = r.dir.Locks.Remove(roleLock(before)) // a waiter of an older build may have made it anew
		}
		if before = stored; err == nil && r.awaitVacancy(ctx, stored) {
			next := adapter.Term{Role: role, Number: stored.Number + 1, Member: r.config.ID, PID: os.Getpid()}
			var lock *lockmgr.Lock
			if lock, err = r.claim(ctx, next); lock != nil {
				_ = r.dir.Locks.Remove(roleLock(stored)) // which also tells a thawed holder
				return next, lock, nil
			}
		}
		// Stuck writers, and a directory that is being deleted, are no reason to stop standing.
		passing := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrNotExist) && r.file.Check() == nil
		if err != nil && (!passing || ctx.Err() != nil) {
			return stored, nil, err
		}
	}
}

// claim returns the lock of a term if the member wins it.
func (r *Roles) claim(ctx context.Context, term adapter.Term) (*lockmgr.Lock, error) {
	lock, err := r.dir.Locks.TryLock(roleLock(term), lockmgr.Exclusive)
	if errors.Is(err, lockmgr.ErrHeld) { // by another offer of this member, which is about to win or lose
		wait.Sleep(ctx, time.Millisecond)
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var now adapter.Term
	won := false
	err = r.writer.Update(ctx, func(tx *adapter.Tx) (err error) {
		if won, err = tx.RaiseTerm(term.Number-1, term); err == nil {
			now, err = tx.Term(term.Role)
		}
		return err
	})
	if won && err == nil {
		return lock, nil
	}
	if roleLock(now) != roleLock(term) {
		_ = r.dir.Locks.Remove(roleLock(term))
	}
	return nil, errors.Join(err, lock.Unlock())
}

// awaitVacancy reports whether a term's holder is gone or frozen. It returns false
// when the caller should look at the stored term again.
func (r *Roles) awaitVacancy(ctx context.Context, term adapter.Term) bool {
	if term.Member == "" {
		return true
	}
	name := roleLock(term)
	var last time.Time
	for silent, missing := 0, 0; ; silent++ {
		touched, exists := r.dir.Locks.Touched(name)
		if !touched.Equal(last) {
			last, silent = touched, 0
		}
		if silent >= timeoutTicks || exists && time.Since(touched) > r.timeout() && system.Describe(term.PID).Stopped {
			r.config.Logger.Warn("the holder of a role is silent", "role", term.Role, "term", term.Number, "pid", term.PID)
			return true
		}
		if !exists {
			if now, err := r.storedTerm(ctx, term.Role); err != nil || now.Number != term.Number {
				return false
			}
			if missing++; missing > heartbeatTicks || system.Gone(term.PID) {
				return true
			}
		} else {
			missing = 0
		}
		tick, cancel := context.WithTimeout(ctx, r.timeout()/timeoutTicks)
		if exists {
			if lock, err := r.dir.ExistingLocks.Lock(tick, name, lockmgr.Shared); err == nil {
				cancel()
				return lock.Unlock() == nil
			} else if errors.Is(err, os.ErrNotExist) { // the file has gone, which says nothing of the holder
				cancel()
				continue
			}
		}
		<-tick.Done()
		cancel()
		if ctx.Err() != nil || r.file.Check() != nil {
			return false
		}
	}
}

// heartbeat holds a term's lock until the offer is dismissed, and ends the offer's
// context if the term ends first.
func (r *Roles) heartbeat(o *offer, term adapter.Term, lock *lockmgr.Lock) {
	defer close(o.gone)
	defer func() { _ = lock.Unlock() }()
	ticker := time.NewTicker(r.timeout() / timeoutTicks)
	defer ticker.Stop()
	for ticks := 1; ; ticks++ {
		select {
		case <-o.dismissed:
			if lock.Lost() && r.checkTerm(term) == nil {
				lock = r.restore(term, lock) // or rivals could not tell the release from the deletion
			}
			return
		case <-ticker.C:
		}
		if !lock.Lost() && ticks%heartbeatTicks != 0 {
			continue
		}
		if lost := r.checkTerm(term); lost != nil {
			r.config.Logger.Warn("lost a role", "role", term.Role, "term", term.Number)
			o.cancel(lost)
			return
		}
		lock = r.restore(term, lock)
		_ = lock.Touch() // if it cannot, the role times out
	}
}

// restore returns a term's lock, which it takes anew if its file was deleted.
func (r *Roles) restore(term adapter.Term, lock *lockmgr.Lock) *lockmgr.Lock {
	if !lock.Lost() || r.dir.Ensure() != nil {
		return lock
	}
	// The new lock comes first: those who wait on the old one move over to it.
	renewed, err := r.dir.Locks.TryLock(roleLock(term), lockmgr.Exclusive)
	if err != nil {
		return lock
	}
	_ = lock.Unlock()
	return renewed
}

// checkTerm returns why a term has ended, or nil if it is not known to have.
func (r *Roles) checkTerm(term adapter.Term) error {
	if err := r.file.Check(); err != nil {
		return err
	}
	if now, err := r.storedTerm(context.Background(), term.Role); err == nil && now.Number != term.Number {
		return protocol.Coded(protocol.Conflict, protocol.CodeFenced, "the role has passed to pid %d", now.PID)
	}
	return nil
}

// Holders returns the terms of the roles, other than the leadership, that are held now.
func (r *Roles) Holders(ctx context.Context) (held []adapter.Term, err error) {
	var terms []adapter.Term
	err = r.file.Read(ctx, func(c *adapter.Conn) (err error) { terms, err = c.Terms(ctx); return err })
	for _, term := range terms {
		if isHeld(r.dir, roleLock(term)) {
			held = append(held, term)
		}
	}
	return held, err
}
