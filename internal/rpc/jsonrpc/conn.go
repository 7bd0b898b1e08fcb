package jsonrpc

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
)

// Conn is the connection to one client. It is safe for concurrent use.
type Conn struct {
	onBroken func(error)

	// Each open request is in one of the rooms, and has a count in unanswered.
	calls, waits room
	unanswered   sync.WaitGroup
	// waitsStuck says that the last SetAside failed. Only Serve's goroutine uses it.
	waitsStuck bool

	mu     sync.Mutex // guards the fields below, and keeps lines from interleaving
	out    io.Writer
	broken error
}

// NewConn returns a connection that writes to out. When a message first cannot
// be sent it calls onBroken, which must neither block nor use the connection.
// Later messages are dropped, so that the requests still to be read can finish.
func NewConn(out io.Writer, onBroken func(error)) *Conn {
	return &Conn{out: out, onBroken: onBroken, calls: newRoom(MaxOpenCalls), waits: newRoom(MaxWaits)}
}

// Serve reads in to its end, and calls handle with one request after another.
// It returns the error of a failed read, and does not wait for the answers.
func (c *Conn) Serve(in io.Reader, handle func(*Request)) error {
	paced := &pacedInput{in: in, calls: c.calls}
	return eachLine(paced, func(line []byte) {
		paced.sinceLine = 0
		weight := weigh(line)
		c.calls.enter(context.Background(), weight)
		c.unanswered.Add(1)
		request, err := parseRequest(line)
		request.conn, request.room, request.weight = c, c.calls, weight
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

func (c *Conn) send(message any) {
	if s, ok := message.(Streamer); ok {
		c.write(s.Stream)
		return
	}
	var line bytes.Buffer
	enc := json.NewEncoder(&line)
	enc.SetEscapeHTML(false)
	err := enc.Encode(message)
	c.write(func(out io.Writer) error {
		if err == nil {
			_, err = line.WriteTo(out)
		}
		return err
	})
}

func (c *Conn) write(line func(io.Writer) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.broken != nil {
		return
	}
	if c.broken = line(c.out); c.broken != nil {
		c.onBroken(c.broken)
	}
}

// eachLine passes each line to handle, or nil for one past the limit.
func eachLine(in io.Reader, handle func([]byte)) error {
	reader := bufio.NewReaderSize(in, 64<<10)
	for {
		line, tooLong, err := readLine(reader)
		if tooLong {
			handle(nil)
		} else if len(bytes.TrimSpace(line)) > 0 {
			handle(line)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// readLine joins a long line's parts once: growing it would leave four times its size as garbage.
func readLine(reader *bufio.Reader) (line []byte, tooLong bool, err error) {
	var parts [][]byte
	for size := 0; ; {
		part, err := reader.ReadSlice('\n')
		size += len(part)
		switch more := errors.Is(err, bufio.ErrBufferFull); {
		case size > MaxLine && more:
			parts = nil
		case size > MaxLine:
			return nil, true, err
		case more:
			parts = append(parts, bytes.Clone(part))
		default:
			return bytes.Join(append(parts, part), nil), false, err
		}
	}
}
