package postgres

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/protocol"
)

const (
	// pollInterval backs LISTEN up: a restore notifies nobody.
	pollInterval = 5 * time.Second
	// grace is how long rows from an earlier run stay, for the demand for them to come back.
	grace = 30 * time.Second
)

// Source returns a read-only source for collections of db that are too large to
// sync. It loads the subsets and rows in demand from the collection of the same
// name in scope, keeps them current, and removes them when they are no longer
// wanted. Its remote queries call the functions named in hostd.queries, again
// whenever the scope changes.
func (u *Upstream) Source(db *hostd.DB, scope string) hostd.Source {
	return &source{upstream: u, db: db, scope: scope, mirrors: map[*hostd.Feed]*mirror{}}
}

type source struct {
	upstream *Upstream
	db       *hostd.DB
	scope    string

	mu      sync.Mutex // guards mirrors
	mirrors map[*hostd.Feed]*mirror
}

var (
	_ hostd.Loader   = (*source)(nil)
	_ hostd.Answerer = (*source)(nil)
)

func (s *source) Run(ctx context.Context, feed *hostd.Feed) error {
	// The cursor only records that there has been a schema, so that it is not created over a restore.
	first := feed.Cursor() == nil
	local := hostd.NewCollection[json.RawMessage](s.db, feed.Collection())
	if first {
		if count, err := local.Count(ctx, ""); err != nil {
			return err
		} else if count > 0 {
			return fmt.Errorf("the collection holds %d rows of its own, which loading on demand would remove: export and delete them first", count)
		}
	}
	session, err := s.upstream.connect(ctx, s.scope, first)
	if err != nil {
		return err
	}
	defer session.Close()
	if first {
		if err := feed.Commit(ctx, feed.SetCursor(session.identity)); err != nil {
			return err
		}
	}
	m := newMirror(ctx, session, feed)
	if err := m.inherit(local); err != nil {
		return err
	}
	s.mu.Lock()
	s.mirrors[feed] = m
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.mirrors, feed)
	}()
	feed.Ready()
	for sweep := time.After(grace); err == nil; {
		select {
		case <-ctx.Done():
			return nil
		case <-sweep:
			err = m.change(m.sweep)
		case <-session.wake:
			err = m.change(nil)
		case <-time.After(pollInterval):
			err = m.change(nil)
		}
	}
	return err
}

// mirror is nil once the feed's run has ended.
func (s *source) mirror(feed *hostd.Feed) *mirror {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.mirrors[feed]
}

func (s *source) Load(ctx context.Context, feed *hostd.Feed, subset hostd.Subset) error {
	m := s.mirror(feed)
	if m == nil {
		return hostd.Retryable(errors.New("the connection to the upstream was lost"))
	}
	return retryable(m.load(ctx, subset))
}

func (s *source) Unload(_ context.Context, feed *hostd.Feed, subset hostd.Subset) error {
	if m := s.mirror(feed); m != nil {
		return m.unload(subset)
	}
	return nil
}

// retryable marks the errors that are not the request's or the role's fault.
func retryable(err error) error {
	if e := protocol.AsError(err); e != nil && e.Kind == protocol.Failed && e.Code == "" {
		return hostd.Retryable(err)
	}
	return err
}

func (s *source) Answer(ctx context.Context, query hostd.RemoteQuery, send func(any, error)) error {
	session, err := s.upstream.connect(ctx, s.scope, false)
	if err != nil {
		return retryable(err)
	}
	defer session.Close()
	var sent json.RawMessage
	for answered := (protocol.Position{Seq: -1}); ; {
		page, err := session.Log(ctx, 0, protocol.Limit{})
		if err != nil {
			return retryable(err)
		}
		if page.Head.Position != answered {
			answered = page.Head.Position
			switch result, err := session.call(ctx, query.Name, query.Args); {
			case errors.Is(err, hostd.ErrInvalid): // it may succeed on other rows
				sent = nil
				send(nil, err)
			case err != nil:
				return retryable(err)
			case !bytes.Equal(result, sent):
				sent = result
				send(result, nil)
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-session.wake:
		case <-time.After(pollInterval):
		}
	}
}
