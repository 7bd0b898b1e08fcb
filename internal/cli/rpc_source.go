package cli

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/protocol"
)

// maxUnsent bounds the notifications that wait for a source's client.
const maxUnsent = 1 << 16

type sourceParams struct {
	Collection string `json:"collection"`
	Schema     int64  `json:"schema"`
	OnDemand   bool   `json:"onDemand"`
	Queries    bool   `json:"queries"`
	LeaseMs    int64  `json:"leaseMs"`
}

// clientSource turns each call of a source's methods into a notification.
type clientSource struct {
	server *server
	params sourceParams
	// renewed is set before started is closed, once the client knows its subscription.
	renewed <-chan struct{}
	started chan struct{}
	// unsent lets the role pass on while the client does not read.
	unsent chan sourceNotice
	// trouble takes errLapsed, or the error that ends the subscription.
	trouble chan error
	run     atomic.Pointer[sourceCall]
	loads   sync.Map // *sourceCall by the subset's id
}

type sourceNotice struct {
	subscribed
	method string
	Call   int64              `json:"call"`
	Cursor json.RawMessage    `json:"cursor,omitempty"`
	Load   int64              `json:"load,omitempty"`
	Subset *hostd.Subset      `json:"subset,omitempty"`
	Query  *hostd.RemoteQuery `json:"query,omitempty"`
}

func rpcSource(c *call, params sourceParams) {
	if params.LeaseMs < 0 {
		c.reply(nil, invalid("leaseMs must not be negative"))
		return
	}
	s := c.server
	source := &clientSource{server: s, params: params, started: make(chan struct{}), unsent: make(chan sourceNotice, maxUnsent), trouble: make(chan error, 1)}
	registration, err := source.register(s.ctx)
	if err != nil {
		c.reply(nil, err)
		return
	}
	c.subscribe(idOnly, func(ctx context.Context, id subscribed) error {
		source.renewed = s.subscriptions.renewals(id)
		close(source.started)
		stood := make(chan error, 1)
		go func() {
			stood <- source.stand(ctx, registration)
			close(source.unsent)
		}()
		for notice := range source.unsent {
			notice.subscribed = id
			s.notify(notice.method, notice)
		}
		return <-stood
	})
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
	ctx, cancel := s.server.app.bounded(ctx)
	defer cancel()
	return rawRows(s.server.db, s.params.Collection).RegisterSource(ctx, source, hostd.SourceSchema(s.params.Schema))
}

// stand keeps the source registered while its client is not frozen.
func (s *clientSource) stand(ctx context.Context, registration *hostd.Registration) (err error) {
	for {
		ended := make(chan error, 1)
		go func(r *hostd.Registration) { ended <- r.Wait() }(registration)
		select {
		case err = <-ended:
		case err = <-s.trouble:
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

func (s *clientSource) report(err error) {
	select {
	case s.trouble <- err:
	default:
	}
}

func (s *clientSource) tell(method string, call *sourceCall, notice sourceNotice) {
	notice.method, notice.Call = method, call.id
	select {
	case s.unsent <- notice:
	default:
		s.report(protocol.Errorf(protocol.Failed, "the source's client has left %d notifications unread", maxUnsent))
	}
}

// tellInRun says nothing once the run has ended: the run's cancel stands for all.
func (s *clientSource) tellInRun(method string, call *sourceCall, notice sourceNotice) {
	if s.run.Load().ctx.Err() == nil {
		s.tell(method, call, notice)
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

func (s *clientSource) Run(ctx context.Context, feed *hostd.Feed) error {
	<-s.started
	run := s.server.sourceCalls.open(&sourceCall{ctx: ctx, feed: feed, isRun: true})
	defer s.server.sourceCalls.close(run)
	s.run.Store(run)
	s.tell("run", run, sourceNotice{Cursor: feed.Cursor()})
	defer s.tell("cancel", run, sourceNotice{})
	err := holdWhileRenewed(ctx, s.renewed, milliseconds(s.params.LeaseMs))
	if err != nil {
		s.report(err)
	}
	return err
}

func (s *clientSource) Load(ctx context.Context, feed *hostd.Feed, subset hostd.Subset) error {
	load := s.server.sourceCalls.open(&sourceCall{ctx: ctx, feed: feed})
	s.loads.Store(subset.ID, load)
	s.tellInRun("load", load, sourceNotice{Subset: &subset})
	if err := s.await(ctx, load); !errors.Is(err, context.Canceled) {
		return err
	}
	s.tellInRun("cancel", load, sourceNotice{})
	return s.await(s.run.Load().ctx, load) // so that the client never has to unload what it is still loading
}

func (s *clientSource) Unload(ctx context.Context, feed *hostd.Feed, subset hostd.Subset) error {
	stored, _ := s.loads.LoadAndDelete(subset.ID)
	load := stored.(*sourceCall)
	s.server.sourceCalls.close(load)
	unload := s.server.sourceCalls.open(&sourceCall{ctx: ctx, feed: feed})
	defer s.server.sourceCalls.close(unload)
	s.tellInRun("unload", unload, sourceNotice{Load: load.id, Subset: &subset})
	return s.await(s.run.Load().ctx, unload)
}

func (s *clientSource) Answer(ctx context.Context, query hostd.RemoteQuery, send func(any, error)) error {
	call := s.server.sourceCalls.open(&sourceCall{ctx: ctx, send: send})
	defer s.server.sourceCalls.close(call)
	s.tellInRun("query", call, sourceNotice{Query: &query})
	defer s.tellInRun("cancel", call, sourceNotice{})
	for {
		if err := s.await(ctx, call); err != nil {
			return err
		}
	}
}
