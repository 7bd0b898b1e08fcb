package rpc

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/adapter/model"
	"github.com/hostd/hostd/internal/protocol"
)

// sourceCall is a run, load, unload or query that a client is working on.
type sourceCall struct {
	id    int64
	ctx   context.Context
	isRun bool
	feed  *hostd.Feed      // nil for a query
	send  func(any, error) // only for a query
	// settled keeps the client's first verdict, which a wait.Signal could not carry.
	settled chan error
}

// sourceCalls are the open calls of all of a client's sources. Ids only grow, which
// tells a call that has ended from one that never was.
type sourceCalls struct {
	last atomic.Int64
	all  sync.Map // *sourceCall by id
}

func (calls *sourceCalls) open(call *sourceCall) *sourceCall {
	call.id, call.settled = calls.last.Add(1), make(chan error, 1)
	calls.all.Store(call.id, call)
	return call
}

func (calls *sourceCalls) close(call *sourceCall) { calls.all.Delete(call.id) }

// callParams is the part of params that names a source's call.
type callParams struct {
	Call int64 `json:"call"`
}

func (p callParams) find(s *server) (*sourceCall, error) {
	if call, ok := s.sourceCalls.all.Load(p.Call); ok {
		return call.(*sourceCall), nil
	}
	if p.Call < 1 || p.Call > s.sourceCalls.last.Load() {
		return nil, protocol.Errorf(protocol.NotFound, "no source has had a call %d", p.Call)
	}
	return nil, protocol.Coded(protocol.Conflict, protocol.CodeFenced, "the source's call %d has ended", p.Call)
}

// context sets no deadline: a feed's commit lasts as long as its run allows.
func (callParams) context(s *server) (context.Context, context.CancelFunc) {
	return context.WithCancel(s.ctx)
}

type feedParams struct {
	callParams
	Ops    json.RawMessage `json:"ops"`
	Cursor json.RawMessage `json:"cursor"`
}

func handleFeed(_ context.Context, s *server, params feedParams) (any, error) {
	call, err := params.find(s)
	if err != nil {
		return nil, err
	} else if call.feed == nil {
		return nil, invalid("call %d is a query, which cannot commit", call.id)
	}
	var ops []hostd.Op
	if params.Ops != nil {
		// Ops that cannot be read must fail as a commit does, or a later cursor would pass them.
		if err := protocol.DecodeStrict(params.Ops, &ops); err != nil {
			ops = []hostd.Op{model.WithError(hostd.Op{}, invalid("ops of feed: %v", err))}
		}
	}
	if params.Cursor != nil {
		ops = append(ops, call.feed.SetCursor(params.Cursor))
	}
	return nil, call.feed.Commit(call.ctx, ops...)
}

type settleParams struct {
	callParams
	Error     string `json:"error"`
	Retryable bool   `json:"retryable"`
}

func (p settleParams) err() error {
	switch {
	case p.Error == "":
		return nil
	case p.Retryable:
		return hostd.Retryable(errors.New(p.Error))
	}
	return errors.New(p.Error)
}

func handleSettle(c *call, params settleParams) {
	call, err := params.find(c.server)
	switch failure := params.err(); {
	case err != nil:
	case call.isRun && failure == nil:
		call.feed.Ready()
	case call.isRun:
		call.feed.Restart(failure)
	case call.send == nil || failure != nil: // a query goes on until it is cancelled or fails
		select {
		case call.settled <- failure:
		default:
		}
	}
	c.reply(nil, err)
}

type sendParams struct {
	settleParams
	Value json.RawMessage `json:"value"`
}

func handleSend(c *call, params sendParams) {
	call, err := params.find(c.server)
	switch {
	case err != nil:
	case call.send == nil:
		err = invalid("call %d is not a query", call.id)
	case (params.Value == nil) == (params.Error == ""):
		err = invalid("send takes a value or an error")
	default:
		call.send(params.Value, params.err())
	}
	c.reply(nil, err)
}
