package cli

import (
	"context"
	"encoding/json"
	"iter"
	"reflect"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/protocol"
)

type demandParams struct {
	queryParams
	deadline
	Key *protocol.Key `json:"key"`
}

func (p demandParams) take(ctx context.Context, db *hostd.DB) (*hostd.Lease, error) {
	rows := rawRows(db, p.Collection)
	switch {
	case p.Key == nil:
		return rows.Demand(ctx, p.query())
	case !reflect.DeepEqual(p.queryParams, queryParams{filterParams: filterParams{Collection: p.Collection}}):
		return nil, invalid("demand takes a key or a query, not both")
	}
	return rows.DemandRow(ctx, string(*p.Key))
}

// sourceNews is the params of the notifications loadFailed and answer.
type sourceNews struct {
	subscribed
	Value json.RawMessage `json:"value,omitempty"`
	Error *rpcError       `json:"error,omitempty"`
}

func rpcDemand(c *call, params demandParams) {
	s, written := c.server, c.server.written
	go func() {
		<-written
		ctx, cancel := params.context(s)
		defer cancel()
		lease, err := params.take(ctx, s.db)
		if err != nil {
			c.reply(nil, err)
			return
		}
		c.subscribe(idOnly, func(ctx context.Context, id subscribed) error {
			defer lease.Release()
			for {
				select {
				case err := <-lease.Failed():
					s.notify("loadFailed", sourceNews{subscribed: id, Error: asRPCError(err)})
				case <-ctx.Done():
					return nil
				}
			}
		})
	}()
}

type askParams struct {
	Collection string          `json:"collection"`
	ID         string          `json:"id"`
	Name       string          `json:"name"`
	Args       json.RawMessage `json:"args"`
}

func rpcAsk(c *call, params askParams) {
	relay(c, "answer", func(ctx context.Context) (iter.Seq2[hostd.RemoteResult, error], error) {
		return rawRows(c.server.db, params.Collection).Ask(ctx, hostd.RemoteQuery{ID: params.ID, Name: params.Name, Args: params.Args})
	}, func(id subscribed, result hostd.RemoteResult) any {
		news := sourceNews{subscribed: id, Value: result.Value}
		if result.Err != nil {
			news.Error = asRPCError(result.Err)
		}
		return news
	})
}
