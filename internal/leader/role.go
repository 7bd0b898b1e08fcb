package leader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/hostd/hostd/internal/adapter"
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

// A lease is counted in ticks, so that time in which a candidate did not run is
// no evidence against the holder.
const (
	defaultLease   = 10 * time.Second
	leaseTicks     = 10
	heartbeatTicks = 3
)

func (m *Member) lease() time.Duration { return cmp.Or(m.config.Lease, defaultLease) }

// roleLock has the winner in it, so that a candidate that freezes before it
// has won is in nobody's way.
func roleLock(term adapter.Term) string {
	return fmt.Sprintf("role-%s-%d-%s", term.Member, term.Number, term.Role)
}

// Hold stands for a role, and runs job on the caller's goroutine while the
// member holds it. If the role is lost, job's context ends with a cause coded
// "fenced", and the member stands again once job has returned. Otherwise Hold
// gives the role up and returns job's error. It also ends with ctx and Close.
func (m *Member) Hold(ctx context.Context, role string, job func(ctx context.Context, term int64) error) error {
	if m.config.Stance == Reading {
		return protocol.Errorf(protocol.Invalid, "a member that was opened read-only cannot hold a role")
	}
	for {
		offer, err := m.offers.add(ctx)
		if err != nil {
			return err
		}
		again, err := m.runOffer(offer, role, job)
		if !again {
			return err
		}
	}
}

func (m *Member) runOffer(o *offer, role string, job func(context.Context, int64) error) (again bool, err error) {
	defer m.offers.remove(o)
	term, lock, err := m.win(o.ctx, role)
	if err != nil {
		close(o.gone)
		if o.ctx.Err() != nil {
			return true, nil // the next offer fails, or waits, as the cause demands
		}
		return false, protocol.AsError(err)
	}
	m.config.Logger.Debug("won a role", "role", role, "term", term.Number)
	go m.keep(o, term, lock)
	defer func() { o.dismiss(); <-o.gone }()
	err = job(o.ctx, term.Number)
	if o.ctx.Err() == nil && err != nil { // job may have met the fence before keep looked
		if lost := m.checkTerm(term); lost != nil {
			o.cancel(lost)
		}
	}
	return o.ctx.Err() != nil && o.caller.Err() == nil, err
}

func (m *Member) storedTerm(ctx context.Context, role string) (term adapter.Term, err error) {
	if err = m.File.Check(); err == nil {
		err = m.File.Read(ctx, func(c *adapter.Conn) (err error) { term, err = c.Term(role); return err })
	}
	return term, err
}

// win returns once the member holds the role.
func (m *Member) win(ctx context.Context, role string) (adapter.Term, *lockmgr.Lock, error) {
	var before adapter.Term
	for {
		stored, err := m.storedTerm(ctx, role)
		if err = cmp.Or(ctx.Err(), err); err == nil {
			err = m.Dir.Ensure()
		}
		if err == nil && before.Member != "" && before.Number != stored.Number {
			_ = m.Dir.Locks.Remove(roleLock(before)) // waiting for it may have made it anew
		}
		if before = stored; err == nil && m.outwait(ctx, stored) {
			next := adapter.Term{Role: role, Number: stored.Number + 1, Member: m.ID, PID: os.Getpid()}
			var lock *lockmgr.Lock
			if lock, err = m.claim(ctx, next); lock != nil {
				_ = m.Dir.Locks.Remove(roleLock(stored)) // which also tells a thawed holder
				return next, lock, nil
			}
		}
		// Stuck writers, and a directory that is being deleted, are no reason to stop standing.
		passing := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrNotExist) && m.File.Check() == nil
		if err != nil && (!passing || ctx.Err() != nil) {
			return stored, nil, err
		}
	}
}

// claim returns the lock of a term if the member wins it.
func (m *Member) claim(ctx context.Context, term adapter.Term) (*lockmgr.Lock, error) {
	lock, err := m.Dir.Locks.TryLock(roleLock(term), lockmgr.Exclusive)
	if errors.Is(err, lockmgr.ErrHeld) { // by another offer of this member
		time.Sleep(time.Millisecond)
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var now adapter.Term
	won := false
	err = m.Writer.Update(ctx, func(tx *adapter.Tx) (err error) {
		if won, err = tx.RaiseTerm(term.Number-1, term); err == nil {
			now, err = tx.Term(term.Role)
		}
		return err
	})
	if won && err == nil {
		return lock, nil
	}
	if roleLock(now) != roleLock(term) {
		_ = m.Dir.Locks.Remove(roleLock(term))
	}
	return nil, errors.Join(err, lock.Unlock())
}

// outwait reports whether a term's holder is gone or frozen. It returns false
// when the caller should look at the stored term again.
func (m *Member) outwait(ctx context.Context, term adapter.Term) bool {
	if term.Member == "" {
		return true
	}
	name, tick := roleLock(term), m.lease()/leaseTicks
	var last time.Time
	for silent, missing := 0, 0; ; silent++ {
		touched, exists := m.Dir.Locks.Touched(name)
		if !touched.Equal(last) {
			last, silent = touched, 0
		}
		if silent >= leaseTicks || exists && time.Since(touched) > m.lease() && system.Describe(term.PID).Stopped {
			m.config.Logger.Warn("the holder of a role is silent", "role", term.Role, "term", term.Number, "pid", term.PID)
			return true
		}
		if !exists {
			if now, err := m.storedTerm(ctx, term.Role); err != nil || now.Number != term.Number {
				return false
			}
			if missing++; missing > heartbeatTicks || system.Gone(term.PID) {
				return true
			}
		} else {
			missing = 0
		}
		wait, cancel := context.WithTimeout(ctx, tick)
		if exists {
			if lock, err := m.Dir.Locks.Lock(wait, name, lockmgr.Shared); err == nil {
				cancel()
				return lock.Unlock() == nil
			} else if errors.Is(err, os.ErrNotExist) { // released after the directory was deleted
				cancel()
				return m.Dir.Ensure() == nil
			}
		}
		<-wait.Done()
		cancel()
		if ctx.Err() != nil || m.File.Check() != nil {
			return false
		}
	}
}

// keep holds a term's lock until the offer is dismissed, and ends the offer's
// context if the term ends first.
func (m *Member) keep(o *offer, term adapter.Term, lock *lockmgr.Lock) {
	defer close(o.gone)
	defer func() { _ = lock.Unlock() }()
	ticker := time.NewTicker(m.lease() / leaseTicks)
	defer ticker.Stop()
	for ticks := 1; ; ticks++ {
		select {
		case <-o.dismissed:
			return
		case <-ticker.C:
		}
		fileLost := lock.Lost()
		if !fileLost && ticks%heartbeatTicks != 0 {
			continue
		}
		if lost := m.checkTerm(term); lost != nil {
			m.config.Logger.Warn("lost a role", "role", term.Role, "term", term.Number)
			o.cancel(lost)
			return
		}
		if fileLost && m.Dir.Ensure() == nil {
			// The new lock comes first: those who wait on the old one move over to it.
			if renewed, err := m.Dir.Locks.TryLock(roleLock(term), lockmgr.Exclusive); err == nil {
				_ = lock.Unlock()
				lock = renewed
			}
		}
		_ = lock.Touch() // if it cannot, the lease runs out
	}
}

// checkTerm returns why a term has ended, or nil if it is not known to have.
func (m *Member) checkTerm(term adapter.Term) error {
	if err := m.File.Check(); err != nil {
		return err
	}
	if now, err := m.storedTerm(context.Background(), term.Role); err == nil && now.Number != term.Number {
		return protocol.Coded(protocol.Conflict, protocol.CodeFenced, "the role has passed to pid %d", now.PID)
	}
	return nil
}

// Holders returns the terms of the roles, other than the leadership, that are held now.
func (m *Member) Holders(ctx context.Context) (held []adapter.Term, err error) {
	var terms []adapter.Term
	err = m.File.Read(ctx, func(c *adapter.Conn) (err error) { terms, err = c.Terms(ctx); return err })
	for _, term := range terms {
		if _, exists := m.Dir.Locks.Touched(roleLock(term)); !exists {
			continue
		}
		if lock, err := m.Dir.Locks.TryLock(roleLock(term), lockmgr.Shared); err == nil {
			_ = lock.Unlock()
		} else if errors.Is(err, lockmgr.ErrHeld) {
			held = append(held, term)
		}
	}
	return held, err
}
