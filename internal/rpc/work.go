package rpc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wait"
)

type workParams struct {
	onQueue
	Concurrency int    `json:"concurrency"`
	LeaseMs     int64  `json:"leaseMs"`
	BackoffMs   *int64 `json:"backoffMs"`
	Drain       bool   `json:"drain"`
}

// claimOfJob names one attempt.
type claimOfJob struct {
	Job   int64 `json:"job"`
	Claim int64 `json:"claim"`
}

// attemptOf is the params of the notification abandoned, and part of those of finish.
type attemptOf struct {
	subscribed
	claimOfJob
}

type finishParams struct {
	attemptOf
	Ops    []hostd.Op      `json:"ops"`
	Result json.RawMessage `json:"result"`
	Error  *string         `json:"error"`
}

// clientWorkers is what links the client's calls to its running workers.
type clientWorkers struct {
	mu       sync.Mutex // guards the fields below
	stops    map[subscribed]context.CancelFunc
	attempts map[attemptOf]chan<- finishParams
}

// register puts a value into one of the maps of all, until remove is called.
func register[K comparable, V any](all *clientWorkers, in *map[K]V, key K, value V) (remove func()) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if *in == nil {
		*in = map[K]V{}
	}
	(*in)[key] = value
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		delete(*in, key)
	}
}

// clientWorker has the client do the jobs of a queue.
type clientWorker struct {
	server *server
	id     subscribed
	lease  time.Duration
	// telling counts the attempts of which the client has more to hear.
	telling sync.WaitGroup

	mu      sync.Mutex // guards renewed
	renewed wait.Cond
}

// handleWork works a queue until the subscription ends, or the worker does.
func handleWork(c *call, params workParams) {
	s := c.server
	w := &clientWorker{server: s, lease: cmp.Or(milliseconds(params.LeaseMs), wait.DefaultTimeout)}
	taking, stopTaking := context.WithCancel(context.Background())
	options := []hostd.WorkOption{hostd.WorkConcurrency(cmp.Or(params.Concurrency, 1)), hostd.WorkLease(w.lease), hostd.WorkUntil(taking.Done())}
	if params.BackoffMs != nil {
		options = append(options, hostd.WorkBackoff(milliseconds(*params.BackoffMs)))
	}
	if params.Drain {
		options = append(options, hostd.WorkUntilDrained())
	}
	var unregister func()
	c.subscribe(func(id subscribed) any {
		w.id, unregister = id, register(&s.workers, &s.workers.stops, id, stopTaking)
		return id
	}, func(ctx context.Context, id subscribed) error {
		defer unregister()
		go w.spreadRenewals(ctx)
		for {
			err := params.of(s).Work(ctx, w.do, options...)
			renewed := w.nextRenewal()
			if w.telling.Wait(); err == nil {
				s.conn.Notify("stopped", id)
			}
			if !errors.Is(err, protocol.ErrWorkerLost) || ctx.Err() != nil {
				return err
			}
			s.conn.Notify("lapsed", id)
			if err := wait.For(ctx, renewed); err != nil { // a frozen client would only use up more attempts
				return err
			}
		}
	})
}

// spreadRenewals has each renewal reach all the worker's attempts.
func (w *clientWorker) spreadRenewals(ctx context.Context) {
	for renewals := w.server.subscriptions.renewals(w.id); wait.For(ctx, renewals) == nil; {
		w.mu.Lock()
		w.renewed.Notify()
		w.mu.Unlock()
	}
}

func (w *clientWorker) nextRenewal() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.renewed.Changed()
}

// do passes a job to the client, and returns what that makes of it.
func (w *clientWorker) do(ctx context.Context, job rawJob) ([]hostd.Op, error) {
	s, attempt := w.server, attemptOf{w.id, claimOfJob{job.ID, job.Claim}}
	finished, abandoned := make(chan finishParams, 1), make(chan bool, 1)
	defer register(&s.workers, &s.workers.attempts, attempt, finished)()
	w.telling.Go(func() { // the client may not be reading
		s.conn.Notify("job", struct {
			subscribed
			Job rawJob `json:"job"`
		}{w.id, job})
		if <-abandoned {
			s.conn.Notify("abandoned", attempt)
		}
	})
	outcome, err := w.awaitFinish(ctx, finished)
	switch abandoned <- err != nil; {
	case err != nil:
		return nil, err
	case outcome.Error != nil:
		return nil, errors.New(*outcome.Error)
	case outcome.Result != nil:
		err = job.SetResult(outcome.Result)
	}
	return outcome.Ops, err
}

func (w *clientWorker) awaitFinish(ctx context.Context, finished <-chan finishParams) (finishParams, error) {
	for {
		select {
		case outcome := <-finished:
			return outcome, nil
		case <-w.nextRenewal():
		case <-time.After(w.lease):
			return finishParams{}, protocol.ErrWorkerLost
		case <-ctx.Done():
			if len(finished) > 0 {
				return <-finished, nil
			}
			cause := context.Cause(ctx)
			tookLeave := errors.Is(cause, errUnsubscribed) || errors.Is(cause, hostd.ErrFenced)
			if !tookLeave && errors.Is(context.Cause(w.server.input), errEndOfInput) {
				return finishParams{}, protocol.ErrWorkerLost
			}
			return finishParams{}, cause
		}
	}
}

// handleFinish replies once the worker has the outcome, which it then commits.
func handleFinish(c *call, params finishParams) {
	all := &c.server.workers
	all.mu.Lock()
	finished := all.attempts[params.attemptOf]
	delete(all.attempts, params.attemptOf)
	all.mu.Unlock()
	if finished == nil {
		c.reply(nil, &hostd.Error{Kind: "conflict", Code: "fenced", Message: "the subscription does not have that claim of the job"})
		return
	}
	finished <- params
	c.reply(nil, nil)
}

func handleStopWork(c *call, id subscribed) {
	all := &c.server.workers
	all.mu.Lock()
	stop := all.stops[id]
	all.mu.Unlock()
	if stop == nil {
		c.reply(nil, id.missing())
		return
	}
	stop()
	c.reply(nil, nil)
}
