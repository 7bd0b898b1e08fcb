// Package leader makes a member of a process: it finds the leader or becomes
// it, sends requests along the best route, resends them after a failover, and
// passes on word of commits.
//
// One goroutine owns the member's route (election.go, route.go). Requests wait
// in a queue that outlives routes (calls.go, queue.go). Safety never rests on
// this package: the writer checks terms and receipts inside its transaction.
package leader

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/adapter/outbox"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/rundir"
	"github.com/hostd/hostd/internal/sqlite"
	"github.com/hostd/hostd/internal/writer"
)

// Stance says how far a member takes part.
type Stance int

const (
	// Standing members stand for leader.
	Standing Stance = iota
	// Passing members write, but never stand.
	Passing
	// Reading members neither write nor stand.
	Reading
)

// Config sets up a member.
type Config struct {
	Name   string
	Stance Stance
	// MustExist refuses to create the file.
	MustExist bool
	// NoBus keeps the member off the socket.
	NoBus bool
	// Lease is how long a frozen member keeps a role, if not the usual 10 s.
	Lease time.Duration
	// Settings that are not zero are stored in the database.
	Settings adapter.Settings
	// Hook prepares each connection that runs users' SQL. As the leader may
	// lack it, a member that has one commits its sql ops itself.
	Hook   sqlite.Hook
	Logger *slog.Logger
}

// Member is one open database.
type Member struct {
	ID     string
	File   *adapter.File
	Dir    *rundir.Dir
	Writer *writer.Writer

	config Config
	feed   feed
	topics topics
	offers offers
	// gathered is the last term in which a broadcast waited for its audience.
	gathered atomic.Int64
	// nudge asks the route's goroutine to look at the database; alert tells it
	// that someone waits for the leader.
	nudge, alert chan struct{}

	// lifecycle is held to start or stop the route's goroutine, and guards stop and pauses.
	lifecycle sync.Mutex
	stop      func()
	pauses    int

	mu      sync.Mutex    // guards the fields below
	route   *route        // nil between routes
	changed chan struct{} // closed when route changes
	queue   queue
	// awaited counts the waits for the hub other than requests.
	awaited int
	// unsettled is the last term that was left with requests unanswered.
	unsettled int64
	closed    bool
}

// Open opens the database at a resolved path. A standing member has usually
// joined the others when it returns; any other joins when it first needs to.
func Open(ctx context.Context, path string, config Config) (*Member, error) {
	m := &Member{
		ID: strings.ToLower(rand.Text()[:12]), File: adapter.NewFile(sqlite.Default(), path, outbox.Observe), Dir: rundir.Of(path), config: config,
		nudge: make(chan struct{}, 1), alert: make(chan struct{}, 1), changed: make(chan struct{}),
	}
	m.feed.init()
	m.queue.init()
	m.Writer = writer.New(m.File, m.Dir, writer.Config{
		Done: m.committed,
		Hook: config.Hook,
	})
	if err := m.load(ctx); err != nil {
		return nil, protocol.AsError(errors.Join(err, m.Close()))
	}
	if config.Stance == Standing {
		// An election needs the write lock. If that is stuck, reads must still go on.
		const joinWait = 2 * time.Second
		joining, cancel := context.WithTimeout(ctx, joinWait)
		defer cancel()
		_, _ = m.awaitRoute(joining)
	}
	return m, nil
}

func (m *Member) load(ctx context.Context) error {
	if err := m.awaitPredecessors(ctx); err != nil {
		return err
	}
	reading := m.config.Stance == Reading
	err := m.File.Load(ctx, !reading)
	if errors.Is(err, adapter.ErrNotReady) {
		switch {
		case m.File.Empty() && (reading || m.config.MustExist):
			return protocol.Errorf(protocol.NotFound, "there is no database at %s", m.File.Path())
		case reading:
			return protocol.Errorf(protocol.NotFound, "%s has no hostd tables yet: the first write adds them", m.File.Path())
		}
		if err = m.File.CheckWritable(); err == nil {
			err = m.Writer.Create(ctx)
		}
		if err == nil {
			err = m.File.Load(ctx, true)
		}
	}
	if err != nil || reading || m.config.Settings == (adapter.Settings{}) {
		return err
	}
	var stored adapter.Settings
	if err := m.File.Read(ctx, func(c *adapter.Conn) (err error) { stored, err = c.Settings(); return err }); err != nil {
		return err
	}
	if m.config.Settings.Over(stored) == stored {
		return nil
	}
	return m.Writer.Update(ctx, func(tx *adapter.Tx) error { return tx.Configure(m.config.Settings) })
}

// start has the member join the others, unless it has, or is paused or closed.
func (m *Member) start() {
	m.lifecycle.Lock()
	defer m.lifecycle.Unlock()
	if m.stop != nil || m.pauses > 0 {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { m.run(ctx) })
	m.stop = func() { cancel(); running.Wait() }
}

// halt leaves the route, and keeps start from taking another. It reports
// whether the member had started.
func (m *Member) halt() bool {
	m.lifecycle.Lock()
	defer m.lifecycle.Unlock()
	m.pauses++
	stop := m.stop
	if m.stop = nil; stop != nil {
		stop()
	}
	return stop != nil
}

// Pause finishes the batch under way, hands all roles over and leaves the
// bus, so that the process can be stopped without holding anyone up. Calls
// made before resume wait for it.
func (m *Member) Pause(ctx context.Context) (resume func(), err error) {
	standAgain := m.offers.pause(ctx)
	m.halt()
	rejoin := func() {
		defer standAgain()
		m.lifecycle.Lock()
		m.pauses--
		m.lifecycle.Unlock()
		m.start()
	}
	release, err := m.Writer.Pause(ctx)
	if err != nil {
		rejoin()
		return nil, err
	}
	return sync.OnceFunc(func() { release(); rejoin() }), nil
}

// closeWait is how long Close waits for the answers to requests in flight.
const closeWait = 5 * time.Second

// Close finishes what is in flight, hands over, and closes the file.
func (m *Member) Close() error {
	m.offers.close() // first, so that jobs can commit as they finish
	m.mu.Lock()
	closed := m.closed
	m.closed = true
	m.signalRoute()
	m.mu.Unlock()
	if closed {
		return nil
	}
	m.feed.end(protocol.Closed())
	m.drain(closeWait)
	m.halt()
	m.Writer.Close()
	m.failQueued(protocol.Closed())
	return protocol.Typed(m.File.Close())
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
