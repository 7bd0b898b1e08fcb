package leader

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/rundir"
	"github.com/hostd/hostd/internal/wait"
	"github.com/hostd/hostd/leader/internal/inflight"
	"github.com/hostd/hostd/writer"
)

// Participation says how far a member takes part.
type Participation int

const (
	// Candidate members write, and stand for leader.
	Candidate Participation = iota
	// OneShot members write, but never stand.
	OneShot
	// ReadOnly members neither write nor stand.
	ReadOnly
)

// Config describes the member that a Router or Roles acts for.
type Config struct {
	ID, Name      string
	Participation Participation
	// NoBus keeps the member off the socket.
	NoBus bool
	// OwnSQL has the member commit its sql ops itself, as they may call
	// functions that the leader lacks.
	OwnSQL bool
	// RoleTimeout is how long a frozen member keeps a role, if not the usual 10 s.
	RoleTimeout time.Duration
	Logger      *slog.Logger
}

// Log is the member's view of the commit log, which a Router keeps up to date.
type Log interface {
	// Advance says that the log reaches version, and ends in entries if any are given.
	Advance(version int64, entries []protocol.Entry)
	// End says that the log can no longer be read.
	End(why error)
	// Poll calls look, until ctx ends, whenever the database may have changed in
	// a way that the bus does not report. need says how closely to watch.
	Poll(ctx context.Context, need func() (listening, offBus bool), look func(periodic bool))
	// Wake has Poll ask need again, and then look.
	Wake()
}

// Router takes a member's requests and messages to where they belong, whoever
// leads. It is safe for concurrent use.
type Router struct {
	config Config
	file   *adapter.File
	dir    *rundir.Dir
	writer *writer.Writer
	log    Log
	topics topics
	// unsettled is the last term whose leader was left with requests unanswered.
	// outOfReach is the last whose leader was found to run, but could not be dialled.
	// Only the route's goroutine uses them.
	unsettled, outOfReach int64

	// These wake the route's goroutine: to look at the database, to do so and
	// also try the bus again, and to start timing the leader's silence.
	look, periodicLook, awaitingLeader wait.Signal

	// mu guards the fields below. Requests are sent while it is held, which
	// keeps them in order; so nothing under it may block.
	mu           sync.Mutex
	route        *Route // nil between routes
	routeChanged wait.Cond
	queue        *inflight.Queue
	// questions counts the waits for the hub other than requests.
	questions int
	closed    bool
	// stop ends the route's goroutine, and is nil unless one is meant to run.
	// stopped is closed once the last one to be started has returned.
	stop    context.CancelFunc
	stopped chan struct{}
	pauses  int
}

// Join returns a member's router. It looks for the leader when it is first
// needed, so a member that only reads never does. The writer's results must be
// passed to [Router.Committed].
func Join(file *adapter.File, dir *rundir.Dir, w *writer.Writer, log Log, config Config) *Router {
	stopped := make(chan struct{})
	close(stopped)
	return &Router{
		config: config, file: file, dir: dir, writer: w, log: log, stopped: stopped,
		look: wait.NewSignal(), periodicLook: wait.NewSignal(), awaitingLeader: wait.NewSignal(),
		queue: inflight.NewQueue(func() int64 { return rand.Int64() | 1 }),
	}
}

// start runs the route's goroutine, unless it runs, or the router is paused or
// closed. It does not wait for the last one, which may still be finishing a batch.
func (r *Router) start() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stop != nil || r.pauses > 0 {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	previous, stopped := r.stopped, make(chan struct{})
	r.stop, r.stopped = cancel, stopped
	go func() {
		defer close(stopped)
		<-previous
		var polling sync.WaitGroup
		polling.Go(func() { r.log.Poll(ctx, r.need, r.lookSoon) })
		r.run(ctx)
		polling.Wait()
	}()
}

// Pause has the member leave its route, and take no other until resume is called,
// once. Requests wait meanwhile. A leader has left only after its batch under way.
func (r *Router) Pause() (left <-chan struct{}, resume func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pauses++
	if r.stop != nil {
		r.stop()
		r.stop = nil
	}
	return r.stopped, func() {
		r.mu.Lock()
		r.pauses--
		r.mu.Unlock()
		r.start()
	}
}

// closeWait is how long Close waits for the answers to requests in flight.
const closeWait = 5 * time.Second

// Close refuses new requests, waits for those in flight, and leaves the route.
// It then closes the writer, whose last batch may still answer some, and only
// after that fails the rest. A batch that outlasts the wait is rolled back.
func (r *Router) Close() {
	r.mu.Lock()
	r.closed = true
	r.routeChanged.Notify()
	r.mu.Unlock()
	r.log.End(protocol.Closed())
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		r.drain(closeWait)
		if r.onlyAbandonedWork() {
			r.writer.Abort()
		}
		left, _ := r.Pause() // for good
		<-left
		r.writer.Close()
	}()
	select {
	case <-finished:
	case <-time.After(closeWait):
		r.writer.Abort()
		<-finished
	}
	r.failQueued(protocol.Closed())
	r.confirmLast()
}
