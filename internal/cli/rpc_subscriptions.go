package cli

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/hostd/hostd"
)

// The causes with which a subscription's context ends.
var (
	errUnsubscribed = errors.New("unsubscribed")
	errEndOfInput   = errors.New("end of input")
)

// subscriptions are a client's running streams, by id.
type subscriptions struct {
	mu      sync.Mutex // guards the fields below
	last    int64
	running map[int64]*subscription
}

type subscription struct {
	cancel context.CancelCauseFunc
	done   chan struct{}
	// renewed is signalled by the method renew.
	renewed chan struct{}
}

// subscribed is the part of results, params and notifications that names a subscription.
type subscribed struct {
	Subscription int64 `json:"subscription"`
}

// subscribe replies with result(id), and then runs stream until the client
// unsubscribes or its input ends. A stream that fails ends in an error notification.
func (c *call) subscribe(result func(subscribed) any, stream func(context.Context, subscribed) error) {
	s, all := c.server, &c.server.subscriptions
	ctx, cancel := context.WithCancelCause(s.ctx)
	sub := &subscription{cancel, make(chan struct{}), make(chan struct{}, 1)}
	all.mu.Lock()
	if all.running == nil {
		all.running = map[int64]*subscription{}
	}
	all.last++
	id := subscribed{all.last}
	all.running[id.Subscription] = sub
	all.mu.Unlock()
	c.reply(result(id), nil)
	go func() {
		defer close(sub.done)
		defer all.take(id.Subscription)
		defer cancel(nil)
		if err := stream(ctx, id); err != nil && ctx.Err() == nil {
			s.notify("error", struct {
				subscribed
				Error *rpcError `json:"error"`
			}{id, asRPCError(err)})
		}
	}()
}

// relay replies once a stream is open, and then notifies the client of its values.
func relay[T any](c *call, method string, open func(context.Context) (iter.Seq2[T, error], error), params func(subscribed, T) any) {
	streaming, stop := context.WithCancel(c.server.ctx)
	values, err := open(streaming)
	if err != nil {
		stop()
		c.reply(nil, err)
		return
	}
	c.subscribe(idOnly, func(ctx context.Context, id subscribed) error {
		context.AfterFunc(ctx, stop)
		for value, err := range values {
			if err != nil {
				return err
			}
			c.server.notify(method, params(id, value))
		}
		return nil
	})
}

func (all *subscriptions) take(id int64) *subscription {
	all.mu.Lock()
	defer all.mu.Unlock()
	sub := all.running[id]
	delete(all.running, id)
	return sub
}

// renewals is nil for a subscription that has ended.
func (all *subscriptions) renewals(id subscribed) chan struct{} {
	all.mu.Lock()
	defer all.mu.Unlock()
	if sub := all.running[id.Subscription]; sub != nil {
		return sub.renewed
	}
	return nil
}

func (id subscribed) missing() error {
	return &hostd.Error{Kind: "not_found", Message: "there is no subscription " + itoa(id.Subscription)}
}

func (all *subscriptions) finish() {
	all.mu.Lock()
	running := slices.Collect(maps.Values(all.running))
	all.mu.Unlock()
	for _, sub := range running {
		sub.cancel(errEndOfInput)
	}
	for _, sub := range running {
		<-sub.done
	}
}

// rpcUnsubscribe replies after the subscription's last notification.
func rpcUnsubscribe(c *call, params subscribed) {
	sub := c.server.subscriptions.take(params.Subscription)
	if sub == nil {
		c.reply(nil, params.missing())
		return
	}
	sub.cancel(errUnsubscribed)
	go func() {
		<-sub.done
		c.reply(nil, nil)
	}()
}
