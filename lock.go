package hostd

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/internal/wait"
	"github.com/hostd/hostd/lockmgr"
)

// ErrLocked is the conflict of a TryLock whose lock is not free.
var ErrLocked = sentinel(protocol.Conflict, codeLocked, "the lock is held")

const (
	codeLocked = "locked"
	// userLock keeps users' names apart from those of hostd's own locks.
	userLock = "named-"
)

// LockMode says whom a lock keeps out.
type LockMode = lockmgr.Mode

const (
	// Exclusive keeps everyone else out.
	Exclusive = lockmgr.Exclusive
	// Shared keeps out only those who ask for Exclusive.
	Shared = lockmgr.Shared
)

// Lock is a held lock. It is released by Unlock, by [DB.Close] and by the end
// of its process, and never taken away: a stopped process keeps it.
type Lock struct {
	held *lockmgr.Lock
	set  *lockSet
}

// Lock waits for a named lock, until ctx ends or for 30 s if it has no
// deadline. Locks are not reentrant, and do not fence commits.
func (db *DB) Lock(ctx context.Context, name string, mode LockMode) (*Lock, error) {
	ctx, cancel := wait.Bounded(ctx)
	defer cancel()
	defer context.AfterFunc(db.life, cancel)()
	return db.lock(name, func(file string) (*lockmgr.Lock, error) { return db.member.Dir.Locks.Lock(ctx, file, mode) })
}

// TryLock takes a named lock if it is free, and otherwise returns ErrLocked.
func (db *DB) TryLock(name string, mode LockMode) (*Lock, error) {
	return db.lock(name, func(file string) (*lockmgr.Lock, error) { return db.member.Dir.Locks.TryLock(file, mode) })
}

func (db *DB) lock(name string, take func(file string) (*lockmgr.Lock, error)) (*Lock, error) {
	if err := protocol.CheckText("lock's name", name, protocol.MaxName); err != nil {
		return nil, err
	}
	if db.life.Err() != nil {
		return nil, protocol.Closed()
	}
	if err := db.member.Dir.Ensure(); err != nil {
		return nil, protocol.AsError(err)
	}
	held, err := take(userLock + name)
	switch {
	case err == nil:
		return db.locks.add(held)
	case db.life.Err() != nil:
		return nil, protocol.Closed()
	case errors.Is(err, lockmgr.ErrHeld):
		return nil, protocol.Coded(protocol.Conflict, codeLocked, "lock %q is held by %s", name, db.lockHolders(name))
	case errors.Is(err, context.DeadlineExceeded):
		return nil, protocol.Errorf(protocol.Timeout, "the deadline passed while lock %q was held by %s", name, db.lockHolders(name))
	}
	return nil, protocol.AsError(err)
}

func (db *DB) lockHolders(name string) string {
	var holders []string
	for _, pid := range db.member.Dir.Locks.Holders(userLock + name) {
		holders = append(holders, system.Describe(pid).String())
	}
	if holders == nil {
		return "another member"
	}
	return strings.Join(holders, " and ")
}

// Unlock releases the lock. Calling it again does nothing.
func (l *Lock) Unlock() error {
	l.set.mu.Lock()
	defer l.set.mu.Unlock()
	delete(l.set.held, l.held)
	return protocol.Typed(l.held.Unlock())
}

// Lost reports whether the lock no longer keeps anyone out: it was released,
// or the runtime directory was deleted.
func (l *Lock) Lost() bool { return l.held.Lost() }

// lockSet is the named locks that a member holds.
type lockSet struct {
	mu     sync.Mutex // guards the fields below
	held   map[*lockmgr.Lock]struct{}
	closed bool
}

func (s *lockSet) add(held *lockmgr.Lock) (*Lock, error) {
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

func (s *lockSet) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for held := range s.held {
		_ = held.Unlock()
	}
	s.held, s.closed = nil, true
}
