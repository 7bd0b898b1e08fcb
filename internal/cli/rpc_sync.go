package cli

import (
	"cmp"
	"context"

	"github.com/hostd/hostd"
)

func rpcSyncStatus(ctx context.Context, s *server, _ struct{}) ([]hostd.SyncStatus, error) {
	return s.db.SyncStatus(ctx)
}

func rpcWatchSync(c *call, _ struct{}) {
	s := c.server
	c.subscribe(func(id subscribed) any { return id }, func(ctx context.Context, id subscribed) error {
		for status, err := range s.db.WatchSync(ctx) {
			if err != nil {
				return err
			}
			s.notify("sync", struct {
				subscribed
				hostd.SyncStatus
			}{id, status})
		}
		return nil
	})
}

// waiting makes a method of a wait with no result. It starts once the commits
// sent before it have their outcomes, and takes no turn among the reads.
func waiting[P interface {
	context(*server) (context.Context, context.CancelFunc)
}](wait func(context.Context, *hostd.DB, P) error) func(*call) {
	return withParams(func(c *call, params P) {
		written := c.server.written
		go func() {
			<-written
			ctx, cancel := params.context(c.server)
			defer cancel()
			c.reply(nil, wait(ctx, c.server.db, params))
		}()
	})
}

type scopeParams struct {
	deadline
	Scope string `json:"scope"`
}

func rpcSyncNow(ctx context.Context, db *hostd.DB, params scopeParams) error {
	return db.SyncNow(ctx, cmp.Or(params.Scope, hostd.DefaultScope))
}

func rpcWaitLive(ctx context.Context, db *hostd.DB, params scopeParams) error {
	return db.WaitLive(ctx, cmp.Or(params.Scope, hostd.DefaultScope))
}

type confirmedParams struct {
	deadline
	Version int64 `json:"version"`
}

func rpcWaitConfirmed(ctx context.Context, db *hostd.DB, params confirmedParams) error {
	return db.WaitConfirmed(ctx, params.Version)
}

type outboxParams struct {
	Scope   string `json:"scope"`
	Blocked bool   `json:"blocked"`
	Limit   uint32 `json:"limit"`
}

func rpcOutbox(ctx context.Context, s *server, params outboxParams) ([]hostd.OutboxEntry, error) {
	all := []hostd.OutboxEntry{}
	for outgoing, err := range s.db.Outbox(ctx, params.Scope) {
		if err != nil || len(all) == int(cmp.Or(params.Limit, 1000)) {
			return all, err
		}
		if outgoing.Err != nil || !params.Blocked {
			all = append(all, outgoing)
		}
	}
	return all, nil
}

type retryParams struct {
	hostd.OutboxSelection
	Force bool `json:"force"`
}

type counted struct {
	Count int `json:"count"`
}

func rpcRetry(ctx context.Context, s *server, params retryParams) (counted, error) {
	count, err := retry(ctx, s.db, params.OutboxSelection, params.Force)
	return counted{count}, err
}

func rpcDiscard(ctx context.Context, s *server, which hostd.OutboxSelection) (counted, error) {
	count, err := s.db.DiscardOutbox(ctx, which)
	return counted{count}, err
}
