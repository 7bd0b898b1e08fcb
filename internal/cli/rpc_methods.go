package cli

import (
	"context"
	"encoding/json"
	"errors"
	"iter"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/protocol"
)

// rpcMethods are the methods that docs/rpc.md specifies.
var rpcMethods = map[string]func(*call){
	"commit":      withParams(rpcCommit),
	"get":         reading(rpcGet),
	"watch":       ordered(rpcWatch),
	"unsubscribe": ordered(rpcUnsubscribe),
	"receipt":     reading(rpcReceipt),
	"collections": reading(rpcCollections),
	"meta":        reading(rpcMeta),
	"changes":     reading(rpcChanges),
	"lead":        withParams(rpcLead),
	"renew":       withParams(rpcRenew),
	"lock":        withParams(rpcLock),
	"publish":     withParams(rpcPublish),
	"listen":      withParams(rpcListen),
	"presence":    withParams(rpcPresence),
	"status":      reading(rpcStatus),

	"sql":       withParams(rpcSQL),
	"sqlStream": ordered(rpcSQLStream),
	"liveSql":   ordered(rpcLiveSQL),

	"query":     reading(rpcQuery),
	"count":     reading(rpcCount),
	"explain":   reading(rpcExplain),
	"wait":      withParams(rpcWait),
	"live":      ordered(headStart(rpcLive)),
	"addIndex":  writing(rpcAddIndex),
	"dropIndex": writing(rpcDropIndex),
	"indexes":   reading(rpcIndexes),
	"schema":    reading(rpcSchema),
	"migrate":   writing(rpcMigrate),

	"demand": withParams(rpcDemand),
	"ask":    ordered(rpcAsk),
	"source": ordered(rpcSource),
	"feed":   writing(rpcFeed),
	"settle": ordered(rpcSettle),
	"send":   ordered(rpcSend),

	"syncStatus":    reading(rpcSyncStatus),
	"watchSync":     ordered(rpcWatchSync),
	"syncNow":       waiting(rpcSyncNow),
	"waitLive":      waiting(rpcWaitLive),
	"waitConfirmed": waiting(rpcWaitConfirmed),
	"outbox":        reading(rpcOutbox),
	"retry":         reading(rpcRetry),
	"discard":       reading(rpcDiscard),
}

type commitParams struct {
	deadline
	Ops   []hostd.Op `json:"ops"`
	ID    string     `json:"id"`
	Fence *struct {
		Role string `json:"role"`
		Term int64  `json:"term"`
	} `json:"fence"`
}

func rpcCommit(c *call, params commitParams) {
	if fence := params.Fence; fence != nil && (fence.Role == "" || fence.Term < 1) {
		c.reply(nil, invalid("a fence needs a role and a term of 1 or more"))
		return
	}
	c.write(params.deadline, func(ctx context.Context) *hostd.Pending {
		if fence := params.Fence; fence != nil {
			ctx = hostd.WithFence(ctx, c.server.db.Path(), fence.Role, fence.Term)
		}
		return c.server.db.Send(ctx, params.Ops, hostd.WithID(params.ID))
	})
}

type getParams struct {
	Collection string       `json:"collection"`
	Key        protocol.Key `json:"key"`
}

func rpcGet(ctx context.Context, s *server, params getParams) (*hostd.Row[json.RawMessage], error) {
	row, err := hostd.NewCollection[json.RawMessage](s.db, params.Collection).Get(ctx, string(params.Key))
	if errors.Is(err, hostd.ErrNotFound) {
		return nil, nil // a missing row is null
	}
	return &row, err
}

func rpcStatus(ctx context.Context, s *server, _ struct{}) (hostd.Status, error) {
	return s.db.Status(ctx)
}

type watchParams struct {
	Collection *string `json:"collection"`
	Since      *int64  `json:"since"`
	Database   string  `json:"database"`
}

func rpcWatch(c *call, params watchParams) {
	s := c.server
	version, err := s.db.Version(s.ctx)
	var filter []hostd.WatchOption
	if params.Collection != nil && err == nil {
		filter, err = append(filter, hostd.InCollection(*params.Collection)), protocol.CheckCollection(*params.Collection)
	}
	if err != nil {
		c.reply(nil, err)
		return
	}
	seen, database := version, params.Database
	if params.Since != nil {
		seen = *params.Since
	}
	c.subscribe(func(id subscribed) any {
		return struct {
			subscribed
			Version  int64  `json:"version"`
			Database string `json:"database"`
		}{id, version, s.db.Identity()}
	}, func(ctx context.Context, id subscribed) error {
		forward := func(commits iter.Seq2[hostd.Commit, error]) error {
			for commit, err := range commits {
				if err != nil {
					return err
				}
				method := "commit"
				if commit.Reset {
					method = "reset"
				}
				s.notify(method, struct {
					subscribed
					hostd.Commit
				}{id, commit})
				seen, database = commit.Version, ""
			}
			return nil
		}
		err := forward(s.db.Watch(ctx, append(filter, hostd.Since(seen), hostd.InDatabase(database))...))
		if errors.Is(context.Cause(ctx), errEndOfInput) { // the client still hears of its last commits
			return forward(s.db.Changes(s.ctx, seen, append(filter, hostd.InDatabase(database))...))
		}
		return err
	})
}
