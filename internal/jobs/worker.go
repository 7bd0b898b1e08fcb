package jobs

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime/debug"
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
	maxBackoff     = time.Hour
	maxErrorBytes  = 8 << 10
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
	claimOp protocol.Op
	beacon  *beacon
	// stop ends the worker's context.
	stop context.CancelCauseFunc

	// seeking is held by the one idle slot that waits for a job.
	seeking chan struct{}
	// work and activity are notified by the news: when there may be a job to claim, and when any job has changed.
	work, activity wait.Signal

	mu      sync.Mutex // guards the fields below
	running map[*attempt]struct{}
	// losses counts the news that a claim may have ended.
	losses int
	// owes says that jobs may be claimed that no slot will finish, and lost that they count as attempts.
	owes, lost bool
}

// attempt is a claimed job, while its handler runs.
type attempt struct {
	job    *protocol.Job
	cancel context.CancelCauseFunc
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
		self:    protocol.Worker{ID: strings.ToLower(rand.Text()[:12]), PID: os.Getpid(), LeaseMs: options.Lease.Milliseconds()},
		seeking: make(chan struct{}, 1), work: wait.NewSignal(), activity: wait.NewSignal(),
	}
	w.claimOp = protocol.QueueStep{Claim: &w.self}.Op(queue)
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
	var slots sync.WaitGroup
	for range options.Concurrency {
		slots.Go(func() {
			if err := w.runSlot(ctx); err != nil {
				w.stop(err)
			}
		})
	}
	slots.Wait()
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

// runSlot does one job after another.
func (w *worker) runSlot(ctx context.Context) error {
	for {
		next, err := w.seek(ctx)
		if next.job == nil {
			return err
		}
		w.beacon.busy(1)
		for next.job != nil && err == nil {
			next, err = w.do(ctx, next)
		}
		if w.beacon.busy(-1); err != nil {
			return err
		}
	}
}

// claim is a job that was claimed, or none, with the count of losses from before.
type claim struct {
	job    *protocol.Job
	losses int
}

// seek waits for a job. It returns none if the worker is to end.
func (w *worker) seek(ctx context.Context) (claim, error) {
	w.seeking <- struct{}{}
	defer func() { <-w.seeking }()
	for !w.finishing(ctx) {
		outlook, err := member.Read(ctx, w.member, func(c *adapter.Conn) (adapter.Outlook, error) { return c.Outlook(w.queue) })
		if err != nil {
			return claim{}, err
		}
		untilDue := time.Until(time.UnixMilli(outlook.Due))
		if outlook.Ready || outlook.Due != 0 && untilDue <= 0 {
			if next, err := w.commit(ctx, nil); next.job != nil || err != nil {
				return next, err
			}
			continue
		}
		var due <-chan time.Time
		if outlook.Due != 0 {
			due = time.After(min(untilDue, time.Minute)) // timers stand still while the machine sleeps
		} else if w.options.Drain && !outlook.Running {
			break
		}
		select {
		case <-w.work:
		case <-due:
		case <-w.options.Finish:
		case <-ctx.Done():
		}
	}
	return claim{}, nil
}

// do runs a job's handler, records how it ended, and claims the next.
func (w *worker) do(ctx context.Context, c claim) (claim, error) {
	job := c.job
	if ctx.Err() != nil {
		w.owe(false)
		return claim{}, ctx.Err()
	}
	ops, result, failure := w.run(ctx, c)
	if lost := errors.Is(failure, protocol.ErrWorkerLost); lost || failure != nil && ctx.Err() != nil {
		w.owe(lost)
		return claim{}, cmp.Or(ctx.Err(), failure)
	}
	finish := protocol.Finish{Job: job.ID, Claim: job.Claim, Result: result}
	if failure == nil {
		next, err := w.commit(ctx, append([]protocol.Op{protocol.QueueStep{Finish: &finish}.Op(w.queue)}, ops...))
		if err == nil || errors.Is(err, protocol.ErrUnknownOutcome) {
			return next, err
		}
		failure = fmt.Errorf("its completion was refused: %w", err)
	}
	finish.Result, finish.Error, finish.BackoffMs = nil, errorText(failure), backoff(w.options.Backoff, job.Attempt).Milliseconds()
	w.member.Logger().Info("a job failed", "queue", w.queue, "job", job.ID, "attempt", job.Attempt, "error", failure)
	next, err := w.commit(ctx, []protocol.Op{protocol.QueueStep{Finish: &finish}.Op(w.queue)})
	if err != nil {
		w.owe(false)
	}
	if errors.Is(err, protocol.ErrFenced) { // the job is another's, or cancelled
		return claim{}, nil
	}
	return next, err
}

// run calls the handler, with a context that ends if the claim does.
func (w *worker) run(ctx context.Context, c claim) (ops []protocol.Op, result json.RawMessage, err error) {
	a := &attempt{job: c.job}
	ctx, a.cancel = context.WithCancelCause(w.member.WithClaim(ctx, c.job))
	w.mu.Lock()
	w.running[a] = struct{}{}
	missed := w.losses != c.losses
	w.mu.Unlock()
	defer func() {
		a.cancel(nil)
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.running, a)
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("panic: %v\n%s", panicked, debug.Stack())
		}
	}()
	if missed {
		w.checkClaims(ctx, a)
	}
	return w.handle(ctx, c.job)
}

func errorText(err error) string {
	text := cmp.Or(err.Error(), "an error with no text")
	return strings.ToValidUTF8(text[:min(len(text), maxErrorBytes)], "\ufffd")
}

// backoff doubles with each attempt.
func backoff(first time.Duration, attempt int) time.Duration {
	return wait.Backoff{First: first, Max: max(first, maxBackoff)}.Delay(attempt - 1)
}

// commit adds the claim of a job to ops, unless the worker is to end. It goes on until it knows the
// outcome or ctx has ended. Only a timeout with ops of a handler's, which may be to blame, is not tried again.
func (w *worker) commit(ctx context.Context, ops []protocol.Op) (next claim, err error) {
	ofHandler, claims := len(ops) > 1, !w.finishing(ctx)
	if claims {
		ops = append(ops, w.claimOp)
		w.beacon.touch()
	} else if len(ops) == 0 {
		return next, nil
	}
	w.mu.Lock()
	next.losses = w.losses
	w.mu.Unlock()
	for id := ""; ; {
		receipt, err := Commit(context.WithoutCancel(ctx), w.member, id, ops...)
		// That a later try has timed out says nothing of the first, which may have claimed a job.
		switch unknown := errors.Is(err, protocol.ErrUnknownOutcome) || id != "" && errors.Is(err, protocol.ErrTimeout); {
		case err == nil && claims:
			return next, json.Unmarshal(receipt.Results[len(ops)-1], &next.job)
		case unknown && !wait.Sleep(ctx, 100*time.Millisecond):
			w.owe(false)
			return next, err
		case unknown:
			id = cmp.Or(id, protocol.AsError(err).ID)
		case !errors.Is(err, protocol.ErrTimeout) || ofHandler || ctx.Err() != nil:
			return next, err
		}
	}
}

// Commit commits ops under an id, or a new one if that is empty.
func Commit(ctx context.Context, m *member.Member, id string, ops ...protocol.Op) (protocol.Receipt, error) {
	request, err := m.Request(ctx, ops, member.CommitOptions{ID: id})
	if err != nil {
		return protocol.Receipt{}, err
	}
	return m.Commit(ctx, request)
}
