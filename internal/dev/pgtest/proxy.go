package pgtest

import (
	"bytes"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
)

const socketName = ".s.PGSQL.5432"

// Line is the state of the network between a machine and the server.
type Line int32

// The states of a line.
const (
	Up     Line = iota
	Down        // connections are closed at once
	Silent      // connections stay open and carry nothing
)

// Proxy stands for the network between one machine and a database.
type Proxy struct {
	// URL reaches the database through the proxy.
	URL string
	// LoseReplies is how many of the next submits commit and then lose their connection unanswered.
	LoseReplies atomic.Int64
	// DownAfterLoss takes the line down with a lost reply.
	DownAfterLoss atomic.Bool
	// Lost counts the replies lost so.
	Lost atomic.Int64
	// SilentAfter, if above zero, makes the line silent once as many more bytes have come from the server.
	SilentAfter atomic.Int64

	line  atomic.Int32
	mu    sync.Mutex // guards conns
	conns []net.Conn
}

// Proxy starts a proxy that ends with the test.
func (d *Database) Proxy(t testing.TB) *Proxy {
	t.Helper()
	dir, err := os.MkdirTemp(d.server.dir, "proxy") //nolint:usetesting // a socket address is short
	require(t, err)
	listener, err := net.Listen("unix", filepath.Join(dir, socketName))
	require(t, err)
	p := &Proxy{URL: d.server.url(dir, "postgres", d.Name)}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("unix", filepath.Join(d.server.dir, socketName))
			if err != nil {
				_ = client.Close()
				continue
			}
			p.track(client, server)
			running.Go(func() { p.carry(client, server, func([]byte) bool { return true }) })
			running.Go(func() { p.carry(server, client, p.replyFilter()) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		p.Set(Down)
		running.Wait()
	})
	return p
}

// Set changes the line. Any state but Silent closes the connections there are.
func (p *Proxy) Set(line Line) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if line != Silent {
		p.closeAll()
	}
	p.line.Store(int32(line))
}

func (p *Proxy) track(conns ...net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conns = append(p.conns, conns...); Line(p.line.Load()) == Down {
		p.closeAll()
	}
}

func (p *Proxy) closeAll() {
	for _, conn := range p.conns {
		_ = conn.Close()
	}
	p.conns = nil
}

// replyFilter returns a function that says whether a connection survives the
// server's next bytes. A submit's reply has the tags of an INSERT and a COMMIT.
func (p *Proxy) replyFilter() func([]byte) bool {
	inserted := false
	return func(data []byte) bool {
		if p.SilentAfter.Load() > 0 && p.SilentAfter.Add(-int64(len(data))) <= 0 {
			p.Set(Silent)
		}
		inserted = inserted || bytes.Contains(data, []byte("INSERT 0 "))
		if !inserted || !bytes.Contains(data, []byte("COMMIT\x00")) {
			return true
		}
		if inserted = false; p.LoseReplies.Load() <= 0 {
			return true
		}
		p.LoseReplies.Add(-1)
		p.Lost.Add(1)
		if p.DownAfterLoss.Load() {
			p.Set(Down)
		}
		return false
	}
}

func (p *Proxy) carry(from, to net.Conn, survives func([]byte) bool) {
	defer func() {
		if Line(p.line.Load()) != Silent {
			_, _ = from.Close(), to.Close()
		}
	}()
	buf := make([]byte, 64<<10)
	for {
		n, err := from.Read(buf)
		if err != nil || !survives(buf[:n]) || Line(p.line.Load()) == Silent {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}
