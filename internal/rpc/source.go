package rpc

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wait"
)

// maxUnsent bounds the notifications that wait for a source's client.
const maxUnsent = 1 << 16

type sourceParams struct {
	Collection    string `json:"collection"`
	Schema        int64  `json:"schema"`
	OnDemand      bool   `json:"onDemand"`
	Queries       bool   `json:"queries"`
	RenewWithinMs int64  `json:"leaseMs"`
}

// clientSource turns each call of a source's methods into a notification.
type clientSource struct {
	server *server
	params sourceParams
	// renewed is set before started is closed, once the client knows its subscription.
	renewed <-chan struct{}
	started chan struct{}
	// unsent lets the role pass on while the client does not read.
	unsent *wait.Buffer[sourceNotice]
	// failed takes errLapsed, or the error that ends the subscription. It is no
	// wait.Signal because it carries the first such error.
	failed chan error
	run    atomic.Pointer[sourceCall]
	loads  sync.Map // *sourceCall by the subset's id
}

// sourceNotice is the params of the notifications run, load, unload, query and cancel.
type sourceNotice struct {
	subscribed
	method string
	Call   int64              `json:"call"`
	Cursor json.RawMessage    `json:"cursor,omitempty"`
	Load   int64              `json:"load,omitempty"`
	Subset *hostd.Subset      `json:"subset,omitempty"`
	Query  *hostd.RemoteQuery `json:"query,omitempty"`
}

func handleSource(c *call, params sourceParams) {
	if params.RenewWithinMs < 0 {
		c.reply(nil, invalid("leaseMs must not be negative"))
		return
	}
	s := c.server
	source := &clientSource{server: s, params: params, started: make(chan struct{}), unsent: wait.NewBuffer[sourceNotice](maxUnsent, nil), failed: make(chan error, 1)}
	registration, err := source.register(s.ctx)
	if err != nil {
		c.reply(nil, err)
		return
	}
	c.subscribe(idOnly, func(ctx context.Context, id subscribed) error {
		source.renewed = s.subscriptions.renewals(id)
		close(source.started)
		ended := make(chan error, 1)
		go func() { ended <- source.keepRegistered(ctx, registration) }()
		for {
			select {
			case <-source.unsent.Ready():
				source.flush(id)
			case err := <-ended:
				source.flush(id) // the last run's cancel
				return err
			}
		}
	})
}

// flush takes one notification at a time, so that all the rest count against maxUnsent.
func (s *clientSource) flush(id subscribed) {
	for notice, ok := s.unsent.Take(); ok; notice, ok = s.unsent.Take() {
		notice.subscribed = id
		s.server.conn.Notify(notice.method, notice)
	}
}

func (s *clientSource) register(ctx context.Context) (*hostd.Registration, error) {
	var source hostd.Source = s // with only the methods that the client has
	switch p := s.params; {
	case !p.OnDemand && !p.Queries:
		source = struct{ hostd.Source }{s}
	case !p.Queries:
		source = struct{ hostd.Loader }{s}
	case !p.OnDemand:
		source = struct{ hostd.Answerer }{s}
	}
	ctx, cancel := s.server.bounded(ctx)
	defer cancel()
	return rawRows(s.server.db, s.params.Collection).RegisterSource(ctx, source, hostd.SourceSchema(s.params.Schema))
}

// keepRegistered withdraws the source when its client stops renewing, and
// registers it again only at the next renewal: a frozen client would win again.
func (s *clientSource) keepRegistered(ctx context.Context, registration *hostd.Registration) (err error) {
	for {
		ended := make(chan error, 1)
		go func(r *hostd.Registration) { ended <- r.Wait() }(registration)
		select {
		case err = <-ended:
		case err = <-s.failed:
		case <-ctx.Done():
			err = ctx.Err()
		}
		if registration.Close(); !errors.Is(err, errLapsed) {
			return err
		}
		select {
		case <-s.renewed:
		case <-ctx.Done():
			return ctx.Err()
		}
		if registration, err = s.register(ctx); err != nil {
			return err
		}
	}
}

func (s *clientSource) fail(err error) {
	select {
	case s.failed <- err:
	default:
	}
}

// enqueue queues a notification. It never waits for the client.
func (s *clientSource) enqueue(method string, call *sourceCall, notice sourceNotice) {
	notice.method, notice.Call = method, call.id
	if !s.unsent.Add(notice) {
		s.fail(protocol.Errorf(protocol.Failed, "the source's client has left %d notifications unread", maxUnsent))
	}
}

// enqueueInRun queues nothing once the run has ended: the run's cancel stands for all.
func (s *clientSource) enqueueInRun(method string, call *sourceCall, notice sourceNotice) {
	if s.run.Load().ctx.Err() == nil {
		s.enqueue(method, call, notice)
	}
}

// await returns the error that the client settles a call with.
func (s *clientSource) await(ctx context.Context, call *sourceCall) error {
	select {
	case err := <-call.settled:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Run lasts while the client renews. The client feeds and settles it by its call id.
func (s *clientSource) Run(ctx context.Context, feed *hostd.Feed) error {
	<-s.started
	run := s.server.sourceCalls.open(&sourceCall{ctx: ctx, feed: feed, isRun: true})
	defer s.server.sourceCalls.close(run)
	s.run.Store(run)
	s.enqueue("run", run, sourceNotice{Cursor: feed.Cursor()})
	defer s.enqueue("cancel", run, sourceNotice{})
	err := holdWhileRenewed(ctx, s.renewed, milliseconds(s.params.RenewWithinMs))
	if err != nil {
		s.fail(err)
	}
	return err
}

// Load leaves its call open until Unload, so that the client can go on feeding the subset.
func (s *clientSource) Load(ctx context.Context, feed *hostd.Feed, subset hostd.Subset) error {
	load := s.server.sourceCalls.open(&sourceCall{ctx: ctx, feed: feed})
	s.loads.Store(subset.ID, load)
	s.enqueueInRun("load", load, sourceNotice{Subset: &subset})
	if err := s.await(ctx, load); !errors.Is(err, context.Canceled) {
		return err
	}
	s.enqueueInRun("cancel", load, sourceNotice{})
	return s.await(s.run.Load().ctx, load) // so that the client never has to unload what it is still loading
}

// Unload ends the load's call first, so that later feeds under it are refused.
func (s *clientSource) Unload(ctx context.Context, feed *hostd.Feed, subset hostd.Subset) error {
	stored, _ := s.loads.LoadAndDelete(subset.ID)
	load := stored.(*sourceCall)
	s.server.sourceCalls.close(load)
	unload := s.server.sourceCalls.open(&sourceCall{ctx: ctx, feed: feed})
	defer s.server.sourceCalls.close(unload)
	s.enqueueInRun("unload", unload, sourceNotice{Load: load.id, Subset: &subset})
	return s.await(s.run.Load().ctx, unload)
}

// Answer lasts until it is cancelled, or the client settles it with an error.
func (s *clientSource) Answer(ctx context.Context, query hostd.RemoteQuery, send func(any, error)) error {
	call := s.server.sourceCalls.open(&sourceCall{ctx: ctx, send: send})
	defer s.server.sourceCalls.close(call)
	s.enqueueInRun("query", call, sourceNotice{Query: &query})
	defer s.enqueueInRun("cancel", call, sourceNotice{})
	for {
		if err := s.await(ctx, call); err != nil {
			return err
		}
	}
}
