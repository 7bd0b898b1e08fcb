package leader

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hostd/hostd/internal/protocol"
)

// windDown is how long jobs get to return before their roles pass on anyway.
const windDown = 2 * time.Second

// offer is one try for a role, and the term that it may lead to.
type offer struct {
	// ctx is the job's. It ends with caller, or when the role is lost.
	caller, ctx context.Context
	cancel      context.CancelCauseFunc
	// dismiss closes dismissed, which has the lock released; gone is closed after that.
	dismiss         func()
	dismissed, gone chan struct{}
}

// offers are a member's calls of Lead.
type offers struct {
	mu     sync.Mutex // guards the fields below
	all    map[*offer]struct{}
	pauses int
	// resumed is closed when pauses returns to 0, or the member is closed.
	resumed chan struct{}
	closed  bool
}

// add waits while the member is paused.
func (s *offers) add(ctx context.Context) (*offer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.pauses > 0 && !s.closed && ctx.Err() == nil {
		resumed := s.resumed
		s.mu.Unlock()
		select {
		case <-resumed:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	if s.closed {
		return nil, protocol.Closed()
	} else if err := ctx.Err(); err != nil {
		return nil, protocol.AsError(err)
	}
	o := &offer{caller: ctx, dismissed: make(chan struct{}), gone: make(chan struct{})}
	o.ctx, o.cancel = context.WithCancelCause(ctx)
	o.dismiss = sync.OnceFunc(func() { close(o.dismissed) })
	if s.all == nil {
		s.all = map[*offer]struct{}{}
	}
	s.all[o] = struct{}{}
	return o, nil
}

func (s *offers) remove(o *offer) {
	o.cancel(nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.all, o)
}

// pause gives up all roles, and stands for none until resume.
func (s *offers) pause(ctx context.Context) (resume func()) {
	s.mu.Lock()
	if s.pauses++; s.pauses == 1 {
		s.resumed = make(chan struct{})
	}
	s.mu.Unlock()
	s.withdraw(ctx, protocol.Coded(protocol.Conflict, protocol.CodeFenced, "the role was handed over for a pause"))
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.pauses--; s.pauses == 0 && !s.closed {
			close(s.resumed)
		}
	}
}

func (s *offers) close() {
	s.mu.Lock()
	if !s.closed && s.pauses > 0 {
		close(s.resumed)
	}
	s.closed = true
	s.mu.Unlock()
	s.withdraw(context.Background(), protocol.Closed())
}

func (s *offers) withdraw(ctx context.Context, cause error) {
	s.mu.Lock()
	all := slices.Collect(maps.Keys(s.all))
	s.mu.Unlock()
	for _, o := range all {
		o.cancel(cause)
	}
	ctx, cancel := context.WithTimeout(ctx, windDown)
	defer cancel()
	for _, o := range all {
		select {
		case <-o.gone:
		case <-ctx.Done():
			o.dismiss()
			<-o.gone
		}
	}
}
