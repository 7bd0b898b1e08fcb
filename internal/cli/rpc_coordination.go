package cli

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/protocol"
)

func idOnly(id subscribed) any { return id }

type leadParams struct {
	Role    string `json:"role"`
	LeaseMs int64  `json:"leaseMs"`
}

// tenure is the params of the notifications elected and deposed.
type tenure struct {
	subscribed
	Role string `json:"role"`
	Term int64  `json:"term"`
}

var errLapsed = errors.New("the client did not renew its lease")

func rpcLead(c *call, params leadParams) {
	s := c.server
	if err := protocol.CheckText("role", params.Role, protocol.MaxName); err != nil {
		c.reply(nil, err)
		return
	} else if params.LeaseMs < 0 {
		c.reply(nil, invalid("leaseMs must not be negative"))
		return
	}
	c.subscribe(idOnly, func(ctx context.Context, id subscribed) error {
		renewed := s.subscriptions.renewals(id)
		for ctx.Err() == nil {
			// The role is given up before the client is told, as it may not be reading.
			once, withdraw := context.WithCancel(ctx)
			won, told := tenure{id, params.Role, 0}, make(chan struct{})
			err := s.db.Lead(once, params.Role, func(held context.Context, term int64) error {
				defer withdraw()
				won.Term = term
				go func() { s.notify("elected", won); close(told) }()
				return holdWhileRenewed(held, renewed, milliseconds(params.LeaseMs))
			})
			if withdraw(); won.Term == 0 {
				return err
			}
			<-told
			s.notify("deposed", won)
			if errors.Is(err, errLapsed) { // a frozen client would only win again
				select {
				case <-renewed:
				case <-ctx.Done():
				}
			}
		}
		return nil
	})
}

// holdWhileRenewed returns when ctx ends, or a lease other than 0 runs out.
func holdWhileRenewed(ctx context.Context, renewed <-chan struct{}, lease time.Duration) error {
	for {
		var lapsed <-chan time.Time
		if lease > 0 {
			lapsed = time.After(lease)
		}
		select {
		case <-renewed:
		case <-lapsed:
			return errLapsed
		case <-ctx.Done():
			return nil
		}
	}
}

func rpcRenew(c *call, id subscribed) {
	renewed := c.server.subscriptions.renewals(id)
	if renewed == nil {
		c.reply(nil, id.missing())
		return
	}
	select {
	case renewed <- struct{}{}:
	default:
	}
	c.reply(nil, nil)
}

type lockParams struct {
	deadline
	Name   string `json:"name"`
	Shared bool   `json:"shared"`
	Try    bool   `json:"try"`
}

func rpcLock(c *call, params lockParams) {
	s := c.server
	hold := func(lock *hostd.Lock, err error) {
		if err != nil {
			c.reply(nil, err)
			return
		}
		c.subscribe(idOnly, func(ctx context.Context, _ subscribed) error {
			return errors.Join(awaitLoss(ctx, lock, params.Name), lock.Unlock())
		})
	}
	if params.Try {
		hold(takeLock(s.ctx, s.db, params.Name, params.Shared, true))
		return
	}
	go func() {
		ctx, cancel := params.context(s)
		defer cancel()
		defer context.AfterFunc(s.input, cancel)() // a client that is gone must not leave a process waiting
		lock, err := takeLock(ctx, s.db, params.Name, params.Shared, false)
		if errors.Is(err, context.Canceled) {
			lock, err = takeLock(ctx, s.db, params.Name, params.Shared, true)
		}
		hold(lock, err)
	}()
}

type publishParams struct {
	deadline
	Channel string          `json:"channel"`
	Value   json.RawMessage `json:"value"`
}

// rpcPublish sends after the client's earlier messages and commits, which the message may speak of.
func rpcPublish(c *call, params publishParams) {
	if params.Value == nil {
		c.reply(nil, invalid("publish needs a value"))
		return
	}
	s, done := c.server, make(chan struct{})
	written, earlier := s.written, s.published
	s.published = done
	ctx, cancel := params.context(s)
	go func() {
		defer cancel()
		<-written
		<-earlier
		err := s.db.Publish(ctx, params.Channel, params.Value)
		close(done)
		c.reply(nil, err)
	}()
}

type listenParams struct {
	Channel string `json:"channel"`
}

func rpcListen(c *call, params listenParams) {
	go relay(c, "message", func(ctx context.Context) (iter.Seq2[hostd.Message, error], error) {
		return c.server.db.Listen(ctx, params.Channel)
	}, func(id subscribed, message hostd.Message) any {
		return struct {
			subscribed
			hostd.Message
		}{id, message}
	})
}

func rpcPresence(c *call, _ struct{}) {
	c.subscribe(idOnly, func(ctx context.Context, id subscribed) error {
		for event, err := range c.server.db.Presence(ctx) {
			if err != nil {
				return err
			}
			c.server.notify("presence", struct {
				subscribed
				hostd.PresenceEvent
			}{id, event})
		}
		return nil
	})
}
