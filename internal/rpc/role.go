package rpc

import (
	"context"
	"errors"
	"time"

	"github.com/hostd/hostd/internal/protocol"
)

type leadParams struct {
	Role          string `json:"role"`
	RenewWithinMs int64  `json:"leaseMs"`
}

// termEvent is the params of the notifications elected and deposed.
type termEvent struct {
	subscribed
	Role string `json:"role"`
	Term int64  `json:"term"`
}

var errLapsed = errors.New("the client did not renew its lease")

// handleLead is a candidate for the role until the subscription ends, one term after another.
func handleLead(c *call, params leadParams) {
	s := c.server
	if err := protocol.CheckText("role", params.Role, protocol.MaxName); err != nil {
		c.reply(nil, err)
		return
	} else if params.RenewWithinMs < 0 {
		c.reply(nil, invalid("leaseMs must not be negative"))
		return
	}
	c.subscribe(idOnly, func(ctx context.Context, id subscribed) error {
		renewed := s.subscriptions.renewals(id)
		for ctx.Err() == nil {
			// The role is given up before the client is told, as it may not be reading.
			once, withdraw := context.WithCancel(ctx)
			won, told := termEvent{id, params.Role, 0}, make(chan struct{})
			err := s.db.Lead(once, params.Role, func(held context.Context, term int64) error {
				defer withdraw()
				won.Term = term
				go func() { s.conn.Notify("elected", won); close(told) }()
				return holdWhileRenewed(held, renewed, milliseconds(params.RenewWithinMs))
			})
			if withdraw(); won.Term == 0 {
				return err
			}
			<-told // deposed must not overtake elected
			s.conn.Notify("deposed", won)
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

// holdWhileRenewed returns when ctx ends, or with errLapsed once the client has
// let more than limit pass without renewing. A limit of 0 is none.
func holdWhileRenewed(ctx context.Context, renewed <-chan struct{}, limit time.Duration) error {
	for {
		var lapsed <-chan time.Time
		if limit > 0 {
			lapsed = time.After(limit)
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

func handleRenew(c *call, id subscribed) {
	renewed := c.server.subscriptions.renewals(id)
	if renewed == nil {
		c.reply(nil, id.missing())
		return
	}
	renewed.Notify()
	c.reply(nil, nil)
}
