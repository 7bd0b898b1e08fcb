package member

import (
	"context"
	"errors"
	"sync"

	"github.com/hostd/hostd/internal/protocol"
)

// Interruptible returns the context for a statement that may run for long. Close
// ends it just before it closes the file, which would otherwise wait for the
// statement. That is later than Life ends, so jobs can read as they finish.
//
// Call done when the statement has ended.
func (m *Member) Interruptible(ctx context.Context) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	m.statements.add(ctx, cancel)
	return ctx, func() { m.statements.remove(ctx); cancel(nil) }
}

// WhyInterrupted gives the error of a statement that ran with such a context:
// err, unless that only says that Close has interrupted it.
func WhyInterrupted(ctx context.Context, err error) error {
	if errors.Is(err, context.Canceled) && errors.Is(context.Cause(ctx), protocol.ErrClosed) {
		return protocol.Closed()
	}
	return err
}

// statements are those that Close must interrupt. The zero value is ready.
type statements struct {
	mu          sync.Mutex // guards the fields below
	running     map[context.Context]context.CancelCauseFunc
	interrupted bool
}

func (s *statements) add(ctx context.Context, cancel context.CancelCauseFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.interrupted {
		cancel(protocol.Closed())
		return
	}
	if s.running == nil {
		s.running = map[context.Context]context.CancelCauseFunc{}
	}
	s.running[ctx] = cancel
}

func (s *statements) remove(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.running, ctx)
}

// interrupt ends the statements that run, and all later ones.
func (s *statements) interrupt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.interrupted = true
	for _, cancel := range s.running {
		cancel(protocol.Closed())
	}
}
