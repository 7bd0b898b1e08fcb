package mixed

import (
	"context"
	"encoding/json"
	"iter"
	"os"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

func TestMain(m *testing.M) { hostdtest.Main(m, nil) }

// timeout bounds the life of each member, and so every wait in a test.
const timeout = time.Minute

// member is a member of either build. A method that starts something returns a
// function that waits for it. What returns no error fails the test instead.
type member interface {
	pid() int
	status() hostd.Status
	send(request) (receipt func() (hostd.Receipt, error))
	get(collection, key string) hostd.Row[json.RawMessage]
	watch() (next func() hostd.Commit)
	lead(role string) (elected func() (term int64), withdraw func())
	tryLock(name string, mode hostd.LockMode) (unlock func(), err error)
	lock(name string) (acquired func())
	listen(channel string) (next func() hostd.Message)
	publish(channel string, value any)
}

// request is a commit of one op. The id and the fence are optional.
type request struct {
	op    hostd.Op
	id    string
	fence fence
}

type fence struct {
	Role string `json:"role"`
	Term int64  `json:"term"`
}

func commit(m member, r request) (hostd.Receipt, error) { return m.send(r)() }

// build starts members, each of which has joined when it is returned.
type build struct {
	name string
	join func(*testing.T, *hostdtest.Group) member
	// spawn starts one in a process that can be killed.
	spawn func(*testing.T, *hostdtest.Group) (pid int, kill func())
}

var (
	current = build{
		name: "current",
		join: func(t *testing.T, g *hostdtest.Group) member {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			t.Cleanup(cancel)
			m := &currentMember{t: t, ctx: ctx, db: g.Open()}
			m.status()
			return m
		},
		spawn: func(_ *testing.T, g *hostdtest.Group) (int, func()) {
			p := g.Spawn()
			return p.PID, p.Kill
		},
	}
	released = build{
		name: "release",
		join: func(t *testing.T, g *hostdtest.Group) member { return startRelease(t, g.Path) },
		spawn: func(t *testing.T, g *hostdtest.Group) (int, func()) {
			m := startRelease(t, g.Path)
			return m.pid(), m.kill
		},
	}
)

// currentMember is this build, in the test's own process.
type currentMember struct {
	t   *testing.T
	ctx context.Context
	db  *hostd.DB
}

func (m *currentMember) pid() int { return os.Getpid() }

func (m *currentMember) status() hostd.Status { return must(m.db.Status(m.ctx))(m.t) }

func (m *currentMember) send(r request) func() (hostd.Receipt, error) {
	ctx := m.ctx
	if r.fence != (fence{}) {
		ctx = hostd.WithFence(ctx, m.db.Path(), r.fence.Role, r.fence.Term)
	}
	var options []hostd.CommitOption
	if r.id != "" {
		options = append(options, hostd.WithID(r.id))
	}
	return m.db.Send(ctx, []hostd.Op{r.op}, options...).Wait
}

func (m *currentMember) get(collection, key string) hostd.Row[json.RawMessage] {
	return must(hostd.NewCollection[json.RawMessage](m.db, collection).Get(m.ctx, key))(m.t)
}

func (m *currentMember) watch() func() hostd.Commit { return follow(m, m.db.Watch(m.ctx)) }

func (m *currentMember) lead(role string) (func() int64, func()) {
	ctx, cancel := context.WithCancel(m.ctx)
	terms, done := make(chan int64), make(chan struct{})
	var err error
	go func() {
		defer close(done)
		defer close(terms)
		err = m.db.Lead(ctx, role, func(ctx context.Context, term int64) error {
			select {
			case terms <- term:
				<-ctx.Done()
			case <-ctx.Done():
			}
			return nil
		})
	}()
	withdraw := func() {
		cancel()
		<-done
	}
	m.t.Cleanup(withdraw)
	return func() int64 {
		term, ok := <-terms
		if !ok {
			m.t.Fatalf("this build never won the role: %v", err)
		}
		return term
	}, withdraw
}

func (m *currentMember) tryLock(name string, mode hostd.LockMode) (func(), error) {
	lock, err := m.db.TryLock(name, mode)
	return func() { check(m.t, lock.Unlock()) }, err
}

func (m *currentMember) lock(name string) func() {
	done := make(chan error, 1)
	go func() {
		_, err := m.db.Lock(m.ctx, name, hostd.Exclusive) // Close releases it
		done <- err
	}()
	return func() { check(m.t, <-done) }
}

func (m *currentMember) listen(channel string) func() hostd.Message {
	return follow(m, must(m.db.Listen(m.ctx, channel))(m.t))
}

func (m *currentMember) publish(channel string, value any) {
	check(m.t, m.db.Publish(m.ctx, channel, value))
}

// follow reads a stream from now on. Were it read only on demand, a watch would
// find its commits in the log, and never depend on the other build to wake it.
func follow[T any](m *currentMember, stream iter.Seq2[T, error]) (next func() T) {
	items := make(chan T, unread)
	var ended error
	go func() {
		defer close(items)
		for item, err := range stream {
			if ended = err; err != nil {
				return
			}
			items <- item
		}
	}()
	return func() T {
		item, ok := <-items
		if !ok {
			m.t.Fatalf("this build's stream ended: %v", ended)
		}
		return item
	}
}

// unread is more items than any test leaves unread in a stream.
const unread = 1024

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}
