package cli

import (
	"context"
	"encoding/json"
	"errors"
	"iter"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wait"
)

// eitherForm is a filter or an order: text, or its JSON form as text.
type eitherForm string

func (f *eitherForm) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '{', '[':
		*f = eitherForm(data)
		return nil
	case '"', 'n':
		return json.Unmarshal(data, (*string)(f))
	}
	return invalid("a filter or an order is text or a tree, not %.40s", data)
}

type filterParams struct {
	Collection string            `json:"collection"`
	Where      eitherForm        `json:"where"`
	Args       []json.RawMessage `json:"args"`
}

type queryParams struct {
	filterParams
	OrderBy eitherForm `json:"orderBy"`
	Limit   *int       `json:"limit"`
	Offset  int        `json:"offset"`
	After   string     `json:"after"`
}

func (p queryParams) query() hostd.Query {
	return hostd.Query{Where: string(p.Where), Args: protocol.Values(p.Args), OrderBy: string(p.OrderBy), Limit: p.Limit, Offset: p.Offset, After: p.After}
}

func rpcQuery(ctx context.Context, s *server, params queryParams) (hostd.Page[rawValue], error) {
	return rawRows(s.db, params.Collection).Page(ctx, params.query())
}

func rpcCount(ctx context.Context, s *server, params filterParams) (int64, error) {
	return rawRows(s.db, params.Collection).Count(ctx, string(params.Where), protocol.Values(params.Args)...)
}

func rpcExplain(ctx context.Context, s *server, params queryParams) (hostd.Plan, error) {
	return rawRows(s.db, params.Collection).Explain(ctx, params.query())
}

type waitParams struct {
	filterParams
	deadline
}

// rpcWait takes none of the turns of reads, since it may last.
func rpcWait(c *call, params waitParams) {
	s, written := c.server, c.server.written
	go func() {
		<-written
		ctx, cancel := params.context(s)
		defer cancel()
		c.reply(rawRows(s.db, params.Collection).Wait(ctx, string(params.Where), protocol.Values(params.Args)...))
	}()
}

func rpcLive(c *call, params queryParams) {
	type update struct {
		subscribed
		hostd.Update[rawValue]
	}
	s := c.server
	liveCtx, end := context.WithCancelCause(s.ctx)
	next, stop := iter.Pull2(rawRows(s.db, params.Collection).Live(liveCtx, params.query()))
	first, err, _ := next()
	if err != nil {
		stop()
		end(nil)
		c.reply(nil, err)
		return
	}
	c.subscribe(func(id subscribed) any { return update{id, first} }, func(ctx context.Context, id subscribed) error {
		defer stop()
		context.AfterFunc(ctx, func() {
			if errors.Is(context.Cause(ctx), errEndOfInput) { // the client still hears of its last commits
				end(wait.ErrFinish)
			}
			end(nil)
		})
		for {
			diffs, err, more := next()
			if err != nil || !more {
				return err
			}
			s.notify("diff", update{id, diffs})
		}
	})
}

type indexParams struct {
	Collection string     `json:"collection"`
	Fields     eitherForm `json:"fields"`
	Where      eitherForm `json:"where"`
	Unique     bool       `json:"unique"`
	deadline
}

func (p indexParams) index() hostd.Index {
	return hostd.Index{Fields: string(p.Fields), Where: string(p.Where), Unique: p.Unique}
}

// writing makes a method of a write that is more than one commit. Like a commit
// it keeps its place in the client's order, and later reads see it.
func writing[P interface {
	context(*server) (context.Context, context.CancelFunc)
}, R any](write func(context.Context, *server, P) (R, error)) func(*call) {
	return withParams(func(c *call, params P) {
		s, earlier, written := c.server, c.server.written, make(chan struct{})
		s.written = written
		s.sequence <- func() {
			defer close(written)
			<-earlier
			ctx, cancel := params.context(s)
			defer cancel()
			c.reply(write(ctx, s, params))
		}
	})
}

func rpcAddIndex(ctx context.Context, s *server, params indexParams) (indexAdded, error) {
	added, err := rawRows(s.db, params.Collection).AddIndex(ctx, params.index())
	return indexAdded{added}, err
}

func rpcDropIndex(ctx context.Context, s *server, params indexParams) (hostd.Receipt, error) {
	return rawRows(s.db, params.Collection).DropIndex(ctx, params.index())
}

type indexesParams struct {
	Collection *string `json:"collection"`
}

func rpcIndexes(ctx context.Context, s *server, params indexesParams) ([]hostd.Index, error) {
	if params.Collection == nil {
		return s.db.Indexes(ctx)
	}
	return rawRows(s.db, *params.Collection).Indexes(ctx)
}
