package jobs

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"math"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wait"
)

// Handler does a job. The ops and the result are committed with its completion.
type Handler func(ctx context.Context, job *protocol.Job) (ops []protocol.Op, result json.RawMessage, err error)

// Options are those of a worker. None may be left zero but the last three.
type Options struct {
	Concurrency    int
	Lease, Backoff time.Duration
	// Drain has it return once no job is unfinished, and Finish once its own are.
	Drain  bool
	Finish <-chan struct{}
	// Upkeep runs beside a worker whose member is no candidate, as else nobody might add the jobs of schedules.
	Upkeep func(context.Context, *member.Member)
}

// DefaultOptions are for those who give none.
var DefaultOptions = Options{Concurrency: 1, Lease: 30 * time.Second, Backoff: time.Second}

const (
	maxConcurrency = 1000
	minLease       = 100 * time.Millisecond
	// windDown is how long Close waits for handlers before their jobs are handed back anyway.
	windDown = 2 * time.Second
)

// Validate returns the error that Work would for its arguments alone.
func (o Options) Validate(queue string) error {
	switch {
	case o.Concurrency < 1 || o.Concurrency > maxConcurrency:
		return protocol.Errorf(protocol.Invalid, "a worker runs 1 to %d jobs at a time, not %d", maxConcurrency, o.Concurrency)
	case o.Lease < minLease:
		return protocol.Errorf(protocol.Invalid, "a lease is %v or more, not %v", minLease, o.Lease)
	case o.Backoff < 0:
		return protocol.Errorf(protocol.Invalid, "a back-off cannot be negative")
	}
	return protocol.CheckQueue(queue)
}

type worker struct {
	member  *member.Member
	queue   string
	options Options
	handle  Handler
	self    protocol.Worker
	beacon  *beacon
	// stop ends the worker's context.
	stop context.CancelCauseFunc

	// work and activity are notified by the news: when there may be a job to claim, and when any job has changed.
	work, activity wait.Signal

	mu      sync.Mutex // guards the fields below
	running map[*attempt]struct{}
	// losses counts the news that a claim may have ended.
	losses int
	// owes says that jobs may be claimed that no slot will finish, and lost that they count as attempts.
	owes, lost bool
}

// Work runs a queue's jobs until ctx ends, or as the options say.
func Work(ctx context.Context, m *member.Member, queue string, options Options, handle Handler) error {
	if err := options.Validate(queue); err != nil {
		return err
	} else if m.ReadOnly() {
		return protocol.Errorf(protocol.Invalid, "a member that was opened read-only cannot work a queue")
	}
	w := &worker{
		member: m, queue: queue, options: options, handle: handle, running: map[*attempt]struct{}{},
		self: protocol.Worker{ID: strings.ToLower(rand.Text()[:12]), PID: os.Getpid(), LeaseMs: options.Lease.Milliseconds()},
		work: wait.NewSignal(), activity: wait.NewSignal(),
	}
	ctx, w.stop = context.WithCancelCause(ctx)
	defer w.stop(nil)
	slotsDone, left := make(chan struct{}), make(chan struct{})
	version, err := w.begin(ctx)
	if err != nil {
		return protocol.Typed(err)
	}
	if err := m.Go(func(life context.Context) { defer close(left); w.attend(life, version, slotsDone) }); err != nil {
		w.beacon.close(false)
		return err
	}
	w.dispatch(ctx)
	close(slotsDone)
	<-left
	return protocol.Typed(context.Cause(ctx))
}

// begin adds the jobs of schedules that fell due while nobody ran, and returns the version to hear news from.
func (w *worker) begin(ctx context.Context) (version int64, err error) {
	tick, err := member.Read(ctx, w.member, (*adapter.Conn).NextTick)
	if err == nil && tick <= time.Now().UnixMilli() {
		err = w.member.Update(ctx, (*adapter.Tx).Tick)
	}
	if err == nil {
		version, err = w.member.Version(ctx)
	}
	if err == nil {
		w.beacon, err = newBeacon(ctx, w.member.Dir(), w.self)
	}
	return version, err
}

// attend is a task of the member's, so that the worker can hand its jobs back as that closes.
func (w *worker) attend(life context.Context, version int64, slotsDone <-chan struct{}) {
	ctx, stop := context.WithCancel(context.Background())
	var helpers sync.WaitGroup
	helpers.Go(func() { w.followNews(ctx, version) })
	helpers.Go(func() { w.watchOthers(ctx) })
	helpers.Go(func() { w.beacon.keep(ctx) })
	if w.options.Upkeep != nil && !w.member.Candidate() {
		helpers.Go(func() { w.options.Upkeep(ctx, w.member) })
	}
	select {
	case <-slotsDone:
	case <-life.Done():
		w.stop(protocol.Closed())
		select {
		case <-slotsDone:
		case <-time.After(windDown):
		}
	}
	err := w.handBack()
	if err != nil {
		w.member.Logger().Warn("jobs could not be handed back", "queue", w.queue, "error", err)
	}
	stop()
	helpers.Wait()
	w.beacon.close(err != nil)
}

// handBack frees the jobs that the worker still has. If it cannot, others do as the lock goes.
func (w *worker) handBack() error {
	release := protocol.Release{Worker: w.self.ID, UpTo: math.MaxInt64}
	w.mu.Lock()
	owes := w.owes || len(w.running) > 0
	if w.lost {
		release.Error = protocol.ErrWorkerLost.Error()
	}
	w.mu.Unlock()
	if !owes {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), windDown)
	defer cancel()
	_, err := Commit(ctx, w.member, "", protocol.QueueStep{Release: &release}.Op(w.queue))
	return err
}

func (w *worker) owe(lost bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.owes, w.lost = true, w.lost || lost
}

func (w *worker) finishing(ctx context.Context) bool {
	select {
	case <-w.options.Finish:
		return true
	default:
		return ctx.Err() != nil
	}
}
