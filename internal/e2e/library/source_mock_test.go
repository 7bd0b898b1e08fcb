package library

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

// mockServer speaks lines. "follow N" brings "event M" for each M after N, and
// "sub X" brings "ok X" unless X is "slow". A connection's subscriptions end with it.
type mockServer struct {
	t        *testing.T
	listener net.Listener

	mu      sync.Mutex
	changed chan struct{}
	counts  mockCounts
	events  int
	sent    map[net.Conn]int
	follows []int
}

type mockCounts struct{ Connects, Open, Subscribes, Unsubscribes, Active int }

func newMockServer(t *testing.T) *mockServer {
	s := &mockServer{t: t, listener: must(net.Listen("tcp", "127.0.0.1:0"))(t), changed: make(chan struct{}), sent: map[net.Conn]int{}}
	t.Cleanup(func() { s.listener.Close() })
	go func() {
		for {
			conn, err := s.listener.Accept()
			if err != nil {
				return
			}
			go s.serve(conn)
		}
	}()
	return s
}

func (s *mockServer) address() string { return s.listener.Addr().String() }

func (s *mockServer) change(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	for conn := range s.sent {
		for ; s.sent[conn] < s.events; s.sent[conn]++ {
			fmt.Fprintln(conn, "event", s.sent[conn]+1)
		}
	}
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *mockServer) serve(conn net.Conn) {
	defer conn.Close()
	active := 0
	s.change(func() { s.counts.Connects++; s.counts.Open++ })
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		s.change(func() {
			switch verb, what, _ := strings.Cut(lines.Text(), " "); verb {
			case "follow":
				s.sent[conn], _ = strconv.Atoi(what)
				s.follows = append(s.follows, s.sent[conn])
			case "sub":
				s.counts.Subscribes, s.counts.Active, active = s.counts.Subscribes+1, s.counts.Active+1, active+1
				if what != "slow" {
					fmt.Fprintln(conn, "ok", what)
				}
			case "unsub":
				s.counts.Unsubscribes, s.counts.Active, active = s.counts.Unsubscribes+1, s.counts.Active-1, active-1
			}
		})
	}
	s.change(func() { s.counts.Open--; s.counts.Active -= active; delete(s.sent, conn) })
}

func (s *mockServer) emit(events int) { s.change(func() { s.events += events }) }

// await waits for exactly these counts. The totals only rise, so one too many never passes.
func (s *mockServer) await(want mockCounts) {
	s.t.Helper()
	for timeout := time.After(20 * time.Second); ; {
		s.mu.Lock()
		got, changed := s.counts, s.changed
		s.mu.Unlock()
		if got == want {
			return
		}
		select {
		case <-changed:
		case <-timeout:
			s.t.Fatalf("the server has %+v, want %+v", got, want)
		}
	}
}

func (s *mockServer) wantFollows(want ...int) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.follows, want) {
		s.t.Errorf("the sources resumed from %v, want %v", s.follows, want)
	}
}

// mockSource marks each row with its name. It counts events in the row "total",
// so that one applied twice, or not at all, shows.
type mockSource struct {
	address, name string
	ended         func()

	mu   sync.Mutex
	conn net.Conn
	acks map[string]chan struct{}
}

func (s *mockSource) Run(ctx context.Context, feed *hostd.Feed) error {
	if s.ended != nil {
		defer s.ended()
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.address)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	s.mu.Lock()
	s.conn, s.acks = conn, map[string]chan struct{}{}
	s.mu.Unlock()
	fmt.Fprintf(conn, "follow %s\n", feed.Cursor())
	feed.Ready()
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		verb, what, _ := strings.Cut(lines.Text(), " ")
		if verb == "ok" {
			s.mu.Lock()
			close(s.acks[what])
			s.mu.Unlock()
			continue
		}
		if err := feed.Commit(ctx, hostd.Put("items", what, map[string]any{"event": raw(what), "by": s.name}), hostd.SetRowMeta("items", what, raw(what)),
			hostd.Incr("items", "total", "n", 1), feed.SetCursor(raw(what))); err != nil {
			return err
		}
	}
	return fmt.Errorf("the server hung up")
}

func (s *mockSource) Load(ctx context.Context, feed *hostd.Feed, subset hostd.Subset) error {
	ack := make(chan struct{})
	s.mu.Lock()
	s.acks[subset.String()] = ack
	fmt.Fprintln(s.conn, "sub", subset)
	s.mu.Unlock()
	select {
	case <-ack:
		return feed.Commit(ctx, hostd.Put("items", subset.String(), map[string]any{"group": "a", "n": 2, "by": s.name}))
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *mockSource) Unload(_ context.Context, _ *hostd.Feed, subset hostd.Subset) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := fmt.Fprintln(s.conn, "unsub", subset)
	return err
}

// window takes the server's address, or "" for no source, and filters to hold leases on.
var window = program("window", func(ctx context.Context, db *hostd.DB, args []string) error {
	items := rows(db, "items")
	if args[0] != "" {
		if _, err := items.RegisterSource(ctx, &mockSource{address: args[0], name: "child", ended: func() { fmt.Println("run ended") }}); err != nil {
			return err
		}
	}
	for _, where := range args[1:] {
		if _, err := items.Demand(ctx, hostd.Query{Where: where}); err != nil {
			return err
		}
	}
	fmt.Println("up")
	<-ctx.Done()
	return nil
})

func spawnWindow(t *testing.T, g *hostdtest.Group, args ...string) *hostdtest.Process {
	t.Helper()
	p := g.Spawn(hostdtest.Run(window, args...))
	if line := p.Line(); line != "up" {
		t.Fatalf("the window said %q", line)
	}
	return p
}

// barrier returns once the owner has dealt with all that db asked before. It
// costs a subscribe, which stays.
func barrier(t *testing.T, db *hostd.DB, key string) {
	t.Helper()
	must(rows(db, "items").DemandRow(t.Context(), key))(t)
}

// wantEvents checks, once the last has come, that rows, their metadata and the cursor agree.
func wantEvents(t *testing.T, g *hostdtest.Group, db *hostd.DB, n int) {
	t.Helper()
	items, last := rows(db, "items"), strconv.Itoa(n)
	wantJSON(t, g.WaitRow("items", last).Meta, last)
	wantJSON(t, must(items.Meta(t.Context()))(t)["cursor"], last)
	wantJSON(t, must(items.Get(t.Context(), "total"))(t).Value, `{"n":`+last+`}`)
	wantJSON(t, must(items.Count(t.Context(), "event > 0"))(t), last)
}
