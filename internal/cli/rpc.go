package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"

	"github.com/hostd/hostd"
)

func (a *app) rpcCommand() *cobra.Command {
	return &cobra.Command{
		Use: "rpc", Short: "Be a member that speaks JSON-RPC 2.0 on stdin and stdout",
		Long: `Be a member that speaks JSON-RPC 2.0 on stdin and stdout, one message a line,
and exits at the end of its input once it has answered. docs/rpc.md is the reference.`,
		Example: `  echo '{"jsonrpc":"2.0","id":1,"method":"status"}' | hostd rpc`, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			db, err := a.open(cmd)
			if err != nil {
				return err
			}
			go trimWhenIdle(cmd.Context())
			return serveRPC(cmd.Context(), a, db, os.Stdin, os.Stdout)
		},
	}
}

// A client that stops reading blocks its replies, and these limits then stop
// the server from reading further requests.
const (
	maxOpenCalls = 4096
	maxOpenReads = 16
	maxOpenBytes = maxInput + 16<<20
)

// server is one client's connection.
type server struct {
	app *app
	db  *hostd.DB
	// ctx ends when the client is gone, or the process is told to quit.
	ctx  context.Context // the connection's lifetime
	quit context.CancelCauseFunc

	// open has a token for each call that is yet to be answered, and reads for
	// each read whose result is in memory.
	open, reads chan struct{}
	// openBytes weighs the lines of those calls.
	openBytes *semaphore.Weighted
	calls     sync.WaitGroup
	// input ends with the client's input, and with it the waits for locks.
	input context.Context
	// sequence runs, in order, the steps that must keep the client's order.
	sequence chan func()
	// written is closed once the commits received so far have their outcomes.
	// Only the goroutine that dispatches uses it.
	written <-chan struct{}
	// published is the same for its messages.
	published <-chan struct{}

	subscriptions subscriptions
	sourceCalls   sourceCalls

	mu     sync.Mutex // guards out and broken
	out    *os.File
	broken error
}

func serveRPC(ctx context.Context, a *app, db *hostd.DB, in io.Reader, out *os.File) error {
	none := make(chan struct{})
	close(none)
	s := &server{
		app: a, db: db, out: out, written: none, published: none, openBytes: semaphore.NewWeighted(maxOpenBytes),
		open: make(chan struct{}, maxOpenCalls), reads: make(chan struct{}, maxOpenReads), sequence: make(chan func(), maxOpenCalls),
	}
	s.ctx, s.quit = context.WithCancelCause(ctx)
	defer s.quit(nil)
	input, endInput := context.WithCancel(s.ctx)
	defer endInput()
	s.input = input
	go func() {
		for step := range s.sequence {
			step()
		}
	}()
	ended := make(chan error, 1)
	go func() { // reading stdin and writing stdout cannot be cancelled
		err := eachLine(asText(in), s.dispatch)
		endInput()
		go s.awaitHangUp()
		close(s.sequence)
		s.calls.Wait()
		s.subscriptions.finish()
		ended <- err
	}()
	select {
	case err := <-ended:
		s.mu.Lock()
		defer s.mu.Unlock()
		return cmp.Or(err, s.broken)
	case <-s.ctx.Done():
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return context.Cause(s.ctx)
	}
}

// eachLine passes each line to handle, or nil for one past the limit.
func eachLine(in io.Reader, handle func([]byte)) error {
	reader := bufio.NewReaderSize(in, 64<<10)
	var line []byte
	for size := 0; ; {
		part, err := reader.ReadSlice('\n')
		if size += len(part); size <= maxInput {
			line = append(line, part...)
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if size > maxInput {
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

func (s *server) dispatch(line []byte) {
	s.open <- struct{}{}
	_ = s.openBytes.Acquire(context.Background(), int64(len(line))) // it fails only with its context
	s.calls.Add(1)
	c, err := parseCall(line)
	c.server, c.size = s, int64(len(line))
	if err != nil {
		c.reply(nil, err)
	} else if method := rpcMethods[c.Method]; method != nil {
		method(c)
	} else {
		c.reply(nil, protocolError(codeNoMethod, "there is no method %.40q", c.Method))
	}
}

// send writes one message. It blocks while the client does not read.
func (s *server) send(message any) {
	var line bytes.Buffer
	enc := json.NewEncoder(&line)
	enc.SetEscapeHTML(false)
	err := enc.Encode(message)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && s.broken == nil {
		_, err = s.out.Write(line.Bytes())
	}
	if err != nil && s.broken == nil {
		s.broken = err
		s.abandon(err)
	}
}

// abandon quits for a client that is gone, but not at once: an editor's last
// commits may still be in the pipe.
func (s *server) abandon(why error) {
	const grace = 2 * time.Second
	time.AfterFunc(grace, func() { s.quit(why) })
}

// awaitHangUp notices that the client is gone while there is nothing to write,
// so that its long waits leave no process behind.
func (s *server) awaitHangUp() {
	output := []unix.PollFd{{Fd: int32(s.out.Fd())}}
	for {
		if _, err := unix.Poll(output, -1); !errors.Is(err, unix.EINTR) {
			break
		}
	}
	if output[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0 {
		s.abandon(syscall.EPIPE)
	}
}

func (s *server) notify(method string, params any) {
	s.send(struct {
		JSONRPC string `json:"jsonrpc"`
		Method  string `json:"method"`
		Params  any    `json:"params"`
	}{"2.0", method, params})
}
