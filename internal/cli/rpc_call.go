package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/protocol"
)

// The error codes of JSON-RPC 2.0, and the first of those it leaves to servers.
const (
	codeParse         = -32700
	codeBadRequest    = -32600
	codeNoMethod      = -32601
	codeInvalidParams = -32602
	codeServer        = -32000
)

// call is one request. Its method must reply exactly once, from any goroutine.
type call struct {
	JSONRPC string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"` // nil for a notification, which gets no reply
	Method  string          `json:"method"`
	Params  json.RawMessage `json:"params"`

	server *server
	size   int64
}

func parseCall(line []byte) (*call, error) {
	anonymous := &call{ID: json.RawMessage("null")}
	if line == nil {
		return anonymous, protocolError(codeBadRequest, "the line is past the limit of 80 MiB")
	}
	var c call
	err := json.Unmarshal(line, &c)
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return anonymous, protocolError(codeParse, "invalid JSON: %v", err)
	}
	badID := c.ID != nil && (strings.ContainsRune("{[tf", rune(c.ID[0])) || !utf8.Valid(c.ID))
	if c.ID != nil && !badID {
		anonymous.ID = c.ID
	}
	if !utf8.Valid(line) {
		return anonymous, protocolError(codeParse, "the line is not valid UTF-8")
	}
	if err == nil && !badID && c.JSONRPC == "2.0" && c.Method != "" {
		return &c, nil
	}
	return anonymous, protocolError(codeBadRequest, `a request is one object with "jsonrpc":"2.0", a method, and an id that is text or a number`)
}

// rpcError is an error as JSON-RPC has it.
type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    struct {
		Kind string `json:"kind"`
		Code string `json:"code,omitempty"`
		ID   string `json:"id,omitempty"`
	} `json:"data"`
}

func (e *rpcError) Error() string { return e.Message }

func protocolError(code int, format string, args ...any) error {
	e := &rpcError{Code: code, Message: fmt.Sprintf(format, args...)}
	e.Data.Kind = "invalid"
	return e
}

func asRPCError(err error) *rpcError {
	if e, ok := errors.AsType[*rpcError](err); ok {
		return e
	}
	cause := protocol.AsError(err)
	e := &rpcError{Code: codeServer, Message: cause.Message}
	e.Data.Kind, e.Data.Code, e.Data.ID = string(cause.Kind), cause.Code, cause.ID
	if errors.Is(cause, hostd.ErrInvalid) {
		e.Code = codeInvalidParams
	}
	return e
}

func (c *call) reply(result any, err error) {
	defer c.server.calls.Done()
	defer func() { <-c.server.open }()
	defer c.server.openBytes.Release(c.size)
	type head struct {
		JSONRPC string          `json:"jsonrpc"`
		ID      json.RawMessage `json:"id"`
	}
	switch {
	case c.ID == nil:
	case err != nil:
		c.server.send(struct {
			head
			Error *rpcError `json:"error"`
		}{head{"2.0", c.ID}, asRPCError(err)})
	default:
		c.server.send(struct {
			head
			Result any `json:"result"`
		}{head{"2.0", c.ID}, result})
	}
}

// withParams makes a method of a function of decoded params. Like any method it
// runs on the goroutine that reads the input, so it must not block.
func withParams[P any](method func(*call, P)) func(*call) {
	return func(c *call) {
		var params P
		if len(c.Params) > 0 && string(c.Params) != "[]" {
			if err := protocol.DecodeStrict(c.Params, &params); err != nil {
				c.reply(nil, invalid("params of %s: %v", c.Method, err))
				return
			}
		}
		c.Params = nil
		method(c, params)
	}
}

// reading makes a method of a read. It runs beside other calls, within
// --timeout, once the commits sent before it have their outcomes.
func reading[P, R any](read func(context.Context, *server, P) (R, error)) func(*call) {
	return withParams(func(c *call, params P) {
		s, written := c.server, c.server.written
		go func() {
			<-written
			s.reads <- struct{}{}
			defer func() { <-s.reads }()
			ctx, cancel := s.app.bounded(s.ctx)
			defer cancel()
			c.reply(read(ctx, s, params))
		}()
	})
}

// ordered makes a method of a quick step that comes after the commits sent
// before it, and before those sent after it.
func ordered[P any](step func(*call, P)) func(*call) {
	return withParams(func(c *call, params P) {
		written := c.server.written
		c.server.sequence <- func() {
			<-written
			step(c, params)
		}
	})
}

// headStart adapts to ordered a step that is usually quick: the commits sent
// after it wait for it, but only for a moment.
func headStart[P any](step func(*call, P)) func(*call, P) {
	const moment = 100 * time.Millisecond
	return func(c *call, params P) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			step(c, params)
		}()
		select {
		case <-done:
		case <-time.After(moment):
		}
	}
}

// deadline is the part of params that overrides --timeout.
type deadline struct {
	TimeoutMs int64 `json:"timeoutMs"`
}

func (d deadline) context(s *server) (context.Context, context.CancelFunc) {
	if d.TimeoutMs == 0 {
		return s.app.bounded(s.ctx)
	}
	return context.WithTimeout(s.ctx, milliseconds(d.TimeoutMs))
}

// milliseconds cannot overflow.
func milliseconds(ms int64) time.Duration {
	const year = int64(365 * 24 * time.Hour / time.Millisecond)
	return time.Duration(max(min(ms, year), -1)) * time.Millisecond
}

// write sends a commit in the client's order, and replies with its receipt.
func (c *call) write(within deadline, send func(context.Context) *hostd.Pending) {
	s, earlier, written := c.server, c.server.written, make(chan struct{})
	s.written = written
	ctx, cancel := within.context(s)
	s.sequence <- func() {
		pending := send(ctx)
		go func() {
			defer cancel()
			c.reply(pending.Wait())
			<-earlier
			close(written)
		}()
	}
}
