package postgres

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// dialer makes connections that end with the group, so that closing never waits on the network.
func (g *connGroup) dialer(silence time.Duration) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, silence)
		defer cancel()
		defer context.AfterFunc(g.ctx, cancel)()
		raw, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		c := &watchedConn{Conn: raw, detach: context.AfterFunc(g.ctx, func() { _ = raw.Close() })}
		c.limit.Store(int64(silence))
		c.timer = time.AfterFunc(silence, func() {
			c.silent.Store(true)
			_ = raw.Close()
		})
		c.timer.Stop()
		return c, nil
	}
}

// allowLongSilence lets the server think for long before it answers on conn,
// until undo. The listener still notices a server that has gone.
func allowLongSilence(conn *pgx.Conn) (undo func()) {
	return allowSilence(conn, 30*time.Duration(watched(conn).limit.Load()))
}

// allowSilence is allowLongSilence for a given time.
func allowSilence(conn *pgx.Conn, patience time.Duration) (undo func()) {
	limit := &watched(conn).limit
	usual := limit.Swap(int64(patience))
	return func() { limit.Store(usual) }
}

func watched(conn *pgx.Conn) *watchedConn {
	raw := conn.PgConn().Conn()
	if secure, ok := raw.(*tls.Conn); ok {
		raw = secure.NetConn()
	}
	return raw.(*watchedConn)
}

// watchedConn closes itself when a read or write makes no progress for limit.
// A deadline on whole requests would instead fail every large one on a slow network.
type watchedConn struct {
	net.Conn
	limit  atomic.Int64
	silent atomic.Bool
	detach func() bool

	mu      sync.Mutex // guards waiting and timer
	waiting int
	timer   *time.Timer
}

func (c *watchedConn) Close() error {
	c.detach()
	return c.Conn.Close()
}

// addWaiting counts the reads and writes under way. Each start or end is
// progress, and restarts the timer; an idle connection has none running.
func (c *watchedConn) addWaiting(delta int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting += delta; c.waiting > 0 {
		c.timer.Reset(time.Duration(c.limit.Load()))
	} else {
		c.timer.Stop()
	}
}

func (c *watchedConn) watched(call func([]byte) (int, error), buf []byte) (int, error) {
	c.addWaiting(1)
	defer c.addWaiting(-1)
	n, err := call(buf)
	if err != nil && c.silent.Load() {
		err = fmt.Errorf("the server was silent for %v", time.Duration(c.limit.Load()))
	}
	return n, err
}

func (c *watchedConn) Read(buf []byte) (int, error) { return c.watched(c.Conn.Read, buf) }

// Write goes in pieces, so that a long upload shows its progress.
func (c *watchedConn) Write(buf []byte) (written int, err error) {
	for written < len(buf) && err == nil {
		var n int
		n, err = c.watched(c.Conn.Write, buf[written:min(len(buf), written+32<<10)])
		written += n
	}
	return written, err
}
