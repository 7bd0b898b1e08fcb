package rpc

import (
	"context"

	"github.com/hostd/hostd"
)

// syncOnDemand makes the upstream the source of collections until the subscription ends. It binds nothing.
func syncOnDemand(c *call, params syncParams) {
	s := c.server
	if len(params.Collections) > 0 {
		c.reply(nil, invalid("sync takes collections or onDemand, not both: a machine stores all of a scope that it syncs, so give each kind its own"))
		return
	}
	upstream, release, err := s.upstreams.acquire(params.Upstream, milliseconds(params.SilenceMs))
	if err != nil {
		c.reply(nil, err)
		return
	}
	var registrations []*hostd.Registration
	withdraw := func() {
		for _, registration := range registrations {
			registration.Close()
		}
		release()
	}
	ctx, cancel := params.context(s)
	defer cancel()
	scope := params.config(upstream).Scope
	for _, collection := range params.OnDemand {
		registration, err := rawRows(s.db, collection).RegisterSource(ctx, upstream.Source(s.db, scope))
		if err != nil {
			withdraw()
			c.reply(nil, err)
			return
		}
		registrations = append(registrations, registration)
	}
	c.subscribe(idOnly, func(ctx context.Context, _ subscribed) error {
		defer withdraw()
		ended := make(chan error, len(registrations))
		for _, registration := range registrations {
			go func() { ended <- registration.Wait() }()
		}
		select {
		case err := <-ended:
			return err
		case <-ctx.Done():
			return nil
		}
	})
}
