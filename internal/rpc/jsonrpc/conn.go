package jsonrpc

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"

	"golang.org/x/sync/semaphore"
)

const (
	// MaxLine bounds a line's bytes: a commit of 64 MiB, with room for its spelling.
	MaxLine = 80 << 20
	// MaxOpenCalls bounds the requests that are yet to be answered.
	MaxOpenCalls = 4096
	// maxOpenBytes bounds their lines. The longest leaves room for others beside it.
	maxOpenBytes = MaxLine + 16<<20
)

// Conn is the connection to one client. It is safe for concurrent use.
type Conn struct {
	onBroken func(error)

	// Each open request has a token in openCalls, its line's weight in
	// openBytes, and a count in unanswered.
	openCalls  chan struct{}
	openBytes  *semaphore.Weighted
	unanswered sync.WaitGroup

	mu     sync.Mutex // guards the fields below, and keeps lines from interleaving
	out    io.Writer
	broken error
}

// NewConn returns a connection that writes to out. When a message first cannot
// be sent it calls onBroken, which must neither block nor use the connection.
// Later messages are dropped, so that the requests still to be read can finish.
func NewConn(out io.Writer, onBroken func(error)) *Conn {
	return &Conn{out: out, onBroken: onBroken, openCalls: make(chan struct{}, MaxOpenCalls), openBytes: semaphore.NewWeighted(maxOpenBytes)}
}

// Serve reads in to its end, and calls handle with one request after another.
// It returns the error of a failed read, and does not wait for the answers.
func (c *Conn) Serve(in io.Reader, handle func(*Request)) error {
	return eachLine(in, func(line []byte) {
		size := int64(len(line))
		c.admit(size)
		request, err := parseRequest(line)
		request.conn, request.size = c, size
		if err != nil {
			request.Fail(err)
			return
		}
		handle(request)
	})
}

// Wait, called after Serve has returned, returns once every request is answered.
func (c *Conn) Wait() { c.unanswered.Wait() }

// Err returns why messages can no longer be sent, or nil.
func (c *Conn) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.broken
}

// Notify sends a notification. It blocks while the client does not read.
func (c *Conn) Notify(method string, params any) {
	c.send(struct {
		JSONRPC string `json:"jsonrpc"`
		Method  string `json:"method"`
		Params  any    `json:"params"`
	}{"2.0", method, params})
}

// admit waits until the limits allow one more request, of this many bytes.
func (c *Conn) admit(size int64) {
	c.openCalls <- struct{}{}
	_ = c.openBytes.Acquire(context.Background(), size) // it fails only with its context
	c.unanswered.Add(1)
}

func (c *Conn) release(size int64) {
	c.openBytes.Release(size)
	<-c.openCalls
	c.unanswered.Done()
}

func (c *Conn) send(message any) {
	var line bytes.Buffer
	enc := json.NewEncoder(&line)
	enc.SetEscapeHTML(false)
	err := enc.Encode(message)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil && c.broken == nil {
		_, err = c.out.Write(line.Bytes())
	}
	if err != nil && c.broken == nil {
		c.broken = err
		c.onBroken(err)
	}
}

// eachLine passes each line to handle, or nil for one past the limit.
func eachLine(in io.Reader, handle func([]byte)) error {
	reader := bufio.NewReaderSize(in, 64<<10)
	var line []byte
	for size := 0; ; {
		part, err := reader.ReadSlice('\n')
		if size += len(part); size <= MaxLine {
			line = append(line, part...)
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if size > MaxLine {
			handle(nil)
		} else if len(bytes.TrimSpace(line)) > 0 {
			handle(line)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		line, size = nil, 0
	}
}
