package postgres

import (
	"context"
	"errors"
	"net"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// session is the connections that an upstream's links share. It ends when its
// listener is lost, since a wake-up may then have been missed.
type session struct {
	pool  *pgxpool.Pool
	links map[*link]struct{}

	ctx         context.Context // its cause is why the session ended
	end         context.CancelCauseFunc
	ready, done chan struct{}
}

func (u *Upstream) join(l *link) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.session == nil || u.session.ctx.Err() != nil {
		s := &session{links: map[*link]struct{}{}, ready: make(chan struct{}), done: make(chan struct{})}
		s.ctx, s.end = context.WithCancelCause(context.Background())
		config := u.config.Copy()
		config.ConnConfig.DialFunc = s.dialer(u.silence)
		var err error
		if s.pool, err = pgxpool.NewWithConfig(s.ctx, config); err != nil {
			s.end(err)
			return err
		}
		u.session = s
		go func() {
			defer close(s.done)
			s.end(u.listen(s))
			u.wake(s, "")
		}()
	}
	l.session = u.session
	l.session.links[l] = struct{}{}
	return nil
}

// Close implements protocol.Link.
func (l *link) Close() {
	s := l.session
	l.upstream.mu.Lock()
	delete(s.links, l)
	last := len(s.links) == 0
	if last {
		s.end(net.ErrClosed)
	}
	l.upstream.mu.Unlock()
	if last {
		<-s.done
		s.pool.Close()
	}
}

func (s *session) listening(ctx context.Context) error {
	select {
	case <-s.ready:
		return nil
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (u *Upstream) listen(s *session) error {
	config := s.pool.Config().ConnConfig
	config.OnNotification = func(_ *pgconn.PgConn, n *pgconn.Notification) { u.wake(s, n.Payload) }
	conn, err := pgx.ConnectConfig(s.ctx, config)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(s.ctx) }()
	if _, err := conn.Exec(s.ctx, "LISTEN hostd"); err != nil {
		return err
	}
	close(s.ready)
	for {
		quiet, cancel := context.WithTimeout(s.ctx, u.silence/2)
		err := conn.PgConn().WaitForNotification(quiet)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			err = conn.Ping(s.ctx)
		}
		if err != nil {
			return err
		}
	}
}

// wake tells the links of a scope, or with "" all of them.
func (u *Upstream) wake(s *session, scope string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for l := range s.links {
		if scope == "" || scope == l.scope {
			select {
			case l.wake <- struct{}{}:
			default:
			}
		}
	}
}
