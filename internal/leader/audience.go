package leader

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hostd/hostd/ipcbus"
	"github.com/hostd/hostd/lockmgr"
)

// Members rejoin in any order after a failover, and what is broadcast before a
// listener is back would pass it by. So a listener shares a lock that is named
// after the term whose hub knows its subscription, and a sender waits for the
// locks of earlier terms to come free.
const (
	audiencePrefix = "audience-"
	// audienceWait is how long a listener that does not rejoin holds senders up.
	audienceWait = time.Second
)

func (m *Member) audienceLock(term int64) string {
	return fmt.Sprintf("%s%x-%d", audiencePrefix, m.File.Inode(), term)
}

// Seat is a listener's place in the audience. It is for one goroutine at a time.
type Seat struct {
	member *Member
	link   Link
	lock   *lockmgr.Lock // nil off the bus
}

// TakeSeat returns once the hub, if there is one, knows the member's
// subscriptions. It fails for a member that cannot use the bus.
func (m *Member) TakeSeat(ctx context.Context) (*Seat, error) {
	s := &Seat{member: m}
	if err := s.move(ctx); err != nil {
		return nil, err
	}
	if err := s.link.Err(); err != nil && !s.link.Leaderless() {
		return nil, err
	}
	return s, nil
}

// Keep follows the member from term to term until ctx ends, and then gives the seat up.
func (s *Seat) Keep(ctx context.Context) {
	defer s.Leave()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.link.Ended():
			_ = s.move(ctx) // a wait that timed out is simply repeated
		}
	}
}

func (s *Seat) move(ctx context.Context) error {
	m := s.member
	for {
		link, err := m.Link(ctx)
		if err != nil {
			return err
		}
		var lock *lockmgr.Lock
		if link.Err() == nil {
			if err := link.Sync(ctx); errors.Is(err, ipcbus.ErrClosed) {
				continue
			} else if err != nil {
				return err
			}
			lock, _ = m.Dir.Locks.Lock(ctx, m.audienceLock(link.Term()), lockmgr.Shared) // without it, senders just do not wait
		}
		s.Leave()
		s.link, s.lock = link, lock
		return nil
	}
}

// Leave gives the seat up. The last to leave a term removes its file.
func (s *Seat) Leave() {
	if s.lock == nil {
		return
	}
	locks, name, lost := s.member.Dir.Locks, s.member.audienceLock(s.link.Term()), s.lock.Lost()
	_ = s.lock.Unlock()
	if s.lock = nil; lost {
		return
	}
	if last, err := locks.TryLock(name, lockmgr.Exclusive); err == nil {
		_, _ = locks.Remove(name), last.Unlock()
	}
}

// awaitAudience waits for the listeners of the terms up to last to move on.
func (m *Member) awaitAudience(ctx context.Context, last int64) {
	wait, cancel := context.WithTimeout(ctx, audienceWait)
	defer cancel()
	for _, file := range termFiles(m.Dir.LocksPath(), audiencePrefix) {
		if file.inode != m.File.Inode() || file.term > last {
			continue
		}
		lock, err := m.Dir.Locks.Lock(wait, m.audienceLock(file.term), lockmgr.Exclusive)
		if ctx.Err() == nil {
			_ = m.Dir.Locks.Remove(m.audienceLock(file.term)) // so that a stopped listener is waited for only once
		}
		if err == nil {
			_ = lock.Unlock()
		}
	}
}

// Broadcast returns once the hub has passed a message to the topic's
// subscribers, or once it is clear that nobody leads. After a failover it waits
// for those with a seat and sends again, so they may get the message twice.
func (m *Member) Broadcast(ctx context.Context, topic string, body []byte) error {
	for {
		link, err := m.Link(ctx)
		if err != nil {
			return err
		}
		if link.Leaderless() {
			m.awaitAudience(ctx, link.Term())
			if _, err := m.Status(ctx); err != nil || !link.route.over() { // Status ends a route that is out of date
				return err
			}
			continue
		}
		if err := link.Err(); err != nil {
			return err
		}
		if m.gathered.Load() != link.Term() {
			m.awaitAudience(ctx, link.Term()-1)
			if err := ctx.Err(); err != nil {
				return m.explainWait(err)
			}
			m.gathered.Store(link.Term())
		}
		if err := link.Send(ipcbus.Message{Topic: topic, Body: body}); err != nil && !errors.Is(err, ipcbus.ErrClosed) {
			return err
		}
		if err := link.Sync(ctx); !errors.Is(err, ipcbus.ErrClosed) {
			return err
		}
	}
}
