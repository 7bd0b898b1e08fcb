package leader

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/crash"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/ipcbus"
	"github.com/hostd/hostd/lockmgr"
)

// A candidate for a term takes that term's lock, binds that term's socket, and
// only then raises the stored term. So the others can wait for it in the
// handshake instead of polling; a member that cannot bind never wins; and a
// stored term whose socket refuses connections has no leader.

// search is what a member has learnt while it looks for a leader.
type search struct {
	// past is the highest term not worth following: its holder is gone or silent.
	past int64
	// silent is why the last holder that is still alive was given up on.
	silent verdict
	// hangups counts handshakes cut short, and contested the time spent
	// waiting for another candidate to bind.
	hangups   int
	contested time.Duration
}

func (s *search) giveUpOn(term int64, why verdict) {
	s.past, s.hangups, s.contested = term, 0, 0
	if why != keepWaiting {
		s.silent = why
	}
}

// errNoLeader is why a member that does not stand goes direct.
var errNoLeader = errors.New("there is no leader")

// join returns the best route there is, or nil once ctx has ended.
func (m *Member) join(ctx context.Context, s search) *route {
	for ctx.Err() == nil {
		stored, err := m.survey(ctx)
		var r *route
		if err == nil {
			r, err = m.attempt(ctx, stored, &s)
		}
		if err != nil && ctx.Err() == nil {
			r = m.goDirect(ctx, stored, &s, err)
		}
		if r != nil {
			return r
		}
	}
	return nil
}

// attempt takes one step of the search. It returns a route, or why the member
// must go direct, or neither.
func (m *Member) attempt(ctx context.Context, stored adapter.Term, s *search) (*route, error) {
	if m.config.NoBus {
		return nil, errors.New("it was opened without the bus")
	}
	if err := m.Dir.Check(); err != nil {
		return nil, err
	}
	if stored.Member == "" {
		s.past = max(s.past, stored.Number)
	}
	target := adapter.Term{Number: max(s.past+1, stored.Number)}
	if target.Number == stored.Number {
		target = stored
	}
	r, judged, err := m.follow(ctx, target)
	const maxHangups = 3 // a dying listener still accepts
	switch {
	case err == nil:
		return r, nil
	case judged != keepWaiting:
		s.giveUpOn(target.Number, judged)
	case !nobodyListens(err) && !hungUp(err):
		return nil, err
	case hungUp(err) && s.hangups < maxHangups:
		s.hangups++
	case target.Number == stored.Number:
		s.giveUpOn(target.Number, keepWaiting)
	case m.config.Stance != Standing:
		return nil, errNoLeader
	default:
		return m.stand(ctx, stored, target.Number, s)
	}
	return nil, nil // the search goes on
}

func nobodyListens(err error) bool {
	return errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) ||
		errors.Is(err, syscall.ENOTSOCK) || errors.Is(err, syscall.EAGAIN)
}

// hungUp reports whether the connection was made, and the handshake cut short or garbled.
func hungUp(err error) bool {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno == syscall.ECONNRESET || errno == syscall.EPIPE || errno == syscall.ENOTCONN
	}
	return !errors.Is(err, ipcbus.ErrRefused)
}

// follow dials a term's hub, and judges it if the handshake stays silent.
func (m *Member) follow(ctx context.Context, term adapter.Term) (*route, verdict, error) {
	ctx, cancel := context.WithCancel(ctx)
	judged := make(chan verdict, 1)
	go func() {
		defer cancel()
		ticker := time.NewTicker(silenceTick)
		defer ticker.Stop()
		quiet, v := silence{strikes: strikes(term, time.Now())}, keepWaiting
		for v < foundStopped {
			select {
			case <-ticker.C:
				v = quiet.tick(func() bool { return system.Describe(term.PID).Stopped })
			case <-ctx.Done():
				judged <- keepWaiting
				return
			}
		}
		judged <- v
	}()
	r := newRoute(term.Number)
	peer, err := ipcbus.Dial(ctx, m.socketPath(term.Number), m.busConfig(r))
	cancel()
	r.peer, r.strikes = peer, strikes(term, time.Now())
	return r, <-judged, err
}

// stand runs for a term whose socket nobody has bound.
func (m *Member) stand(ctx context.Context, stored adapter.Term, term int64, s *search) (*route, error) {
	if err := m.Dir.Ensure(); err != nil {
		return nil, err
	}
	lock, err := m.Dir.Locks.TryLock(m.lockName(term), lockmgr.Exclusive)
	if errors.Is(err, lockmgr.ErrHeld) {
		pause := min(100*time.Microsecond+s.contested/2, 10*time.Millisecond)
		time.Sleep(pause)
		if s.contested += pause; s.contested > pingAfter {
			s.giveUpOn(term, keepWaiting)
		}
		return nil, nil // the search goes on
	} else if err != nil {
		return nil, err
	}
	r := newRoute(term)
	r.lock = lock
	won := false
	if r.hub, err = ipcbus.Listen(m.socketPath(term), m.busConfig(r)); err == nil {
		crash.At(crash.BeforeTerm)
		won, err = m.raiseTerm(ctx, stored, adapter.Term{Number: term, Member: m.ID, PID: os.Getpid()}, s)
	}
	if !won {
		m.dismantle(r)
		if errors.Is(err, context.DeadlineExceeded) { // writes are stuck; direct ones would be too
			err = nil
		}
		return nil, err
	}
	crash.At(crash.AfterTerm)
	m.sweep(term)
	return r, nil
}

func (m *Member) raiseTerm(ctx context.Context, stored, next adapter.Term, s *search) (won bool, err error) {
	next.Role, next.Strikes = adapter.LeaderRole, strikes(stored, time.Now())
	if s.silent == foundSlow {
		next.Strikes++
	}
	err = m.Writer.Update(ctx, func(tx *adapter.Tx) (err error) {
		won, err = tx.RaiseTerm(stored.Number, next)
		return err
	})
	return won && err == nil, err
}

// goDirect returns the direct route, or nil if the search must go on. It first
// ends a term in which the member's requests could still be committed, behind
// those it is about to commit itself, or whose silent leader would keep every
// other member waiting too.
func (m *Member) goDirect(ctx context.Context, stored adapter.Term, s *search, why error) *route {
	m.mu.Lock()
	unsettled := m.unsettled != 0 && m.unsettled >= stored.Number
	m.mu.Unlock()
	silent := s.silent != keepWaiting && s.past >= stored.Number && stored.Member != ""
	if m.config.Stance != Reading && (unsettled || silent) && m.File.Check() == nil {
		_, err := m.raiseTerm(ctx, stored, adapter.Term{Number: max(s.past, stored.Number) + 1}, s)
		if err == nil {
			m.Dir.Mark()
			return nil
		}
		if unsettled {
			m.failQueued(protocol.AsError(err))
			time.Sleep(silenceTick)
			return nil
		}
	}
	r := newRoute(stored.Number)
	r.whyDirect, r.leaderless = why, errors.Is(why, errNoLeader) && !silent
	return r
}
