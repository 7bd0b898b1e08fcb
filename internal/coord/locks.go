// Package coord lets members coordinate without the database: named locks,
// channels and presence. None of it is stored, and all of it outlives a failover.
package coord

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/internal/wait"
	"github.com/hostd/hostd/lockmgr"
)

// userLock keeps users' names apart from those of hostd's own locks.
const userLock = "named-"

// Locks are the named locks that a member holds.
type Locks struct {
	member *member.Member
	// These remove the files of locks, and of roles, that nobody holds.
	lockSweep, roleSweep chore

	mu     sync.Mutex // guards the fields below
	held   map[*lockmgr.Lock]struct{}
	closed bool
}

// NewLocks returns a member's locks. Its Close releases them, after the commits that they guard.
func NewLocks(m *member.Member) *Locks {
	s := &Locks{member: m}
	m.AfterClose(s.close)
	return s
}

// Lock waits for a lock until the deadline, or until the member closes.
func (s *Locks) Lock(ctx context.Context, name string, mode lockmgr.Mode) (*Lock, error) {
	ctx, cancel := wait.Bounded(ctx)
	defer cancel()
	defer context.AfterFunc(s.member.Life(), cancel)()
	return s.lock(name, func(file string) (*lockmgr.Lock, error) { return s.member.Dir().Locks.Lock(ctx, file, mode) })
}

// TryLock takes a lock if it is free.
func (s *Locks) TryLock(name string, mode lockmgr.Mode) (*Lock, error) {
	return s.lock(name, func(file string) (*lockmgr.Lock, error) { return tryLock(s.member.Dir(), file, mode) })
}

func (s *Locks) lock(name string, take func(file string) (*lockmgr.Lock, error)) (*Lock, error) {
	if err := protocol.CheckText("lock's name", name, protocol.MaxName); err != nil {
		return nil, err
	}
	if s.member.Life().Err() != nil {
		return nil, protocol.Closed()
	}
	var held *lockmgr.Lock
	err := s.member.Dir().Use(func() (err error) {
		s.lockSweep.use(func() int { return sweepLocks(s.member.Dir()) })
		held, err = take(userLock + name)
		return err
	})
	switch {
	case err == nil:
		return s.add(held)
	case s.member.Life().Err() != nil:
		return nil, protocol.Closed()
	case errors.Is(err, lockmgr.ErrHeld):
		return nil, protocol.Coded(protocol.Conflict, protocol.CodeLocked, "lock %q is held by %s", name, s.holders(name))
	case errors.Is(err, context.DeadlineExceeded):
		return nil, protocol.Errorf(protocol.Timeout, "the deadline passed while lock %q was held by %s", name, s.holders(name))
	}
	return nil, protocol.AsError(err)
}

func (s *Locks) holders(name string) string {
	var holders []string
	for _, pid := range s.member.Dir().Locks.Holders(userLock + name) {
		holders = append(holders, system.Describe(pid).String())
	}
	if holders == nil {
		return "another member"
	}
	return strings.Join(holders, " and ")
}

func (s *Locks) add(held *lockmgr.Lock) (*Lock, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		_ = held.Unlock()
		return nil, protocol.Closed()
	}
	if s.held == nil {
		s.held = map[*lockmgr.Lock]struct{}{}
	}
	s.held[held] = struct{}{}
	return &Lock{held, s}, nil
}

func (s *Locks) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for held := range s.held {
		_ = held.Unlock()
	}
	if s.held != nil { // the member has had a lock
		sweepLocks(s.member.Dir())
	}
	s.held, s.closed = nil, true
}

// Lock is one of a member's Locks.
type Lock struct {
	held *lockmgr.Lock
	set  *Locks
}

// Unlock releases the lock. Calling it again does nothing.
func (l *Lock) Unlock() error {
	l.set.mu.Lock()
	defer l.set.mu.Unlock()
	delete(l.set.held, l.held)
	return protocol.Typed(l.held.Unlock())
}

// Lost reports whether the lock no longer keeps anyone out.
func (l *Lock) Lost() bool { return l.held.Lost() }
