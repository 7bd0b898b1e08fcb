package jsonrpc

import (
	"bytes"
	"context"
	"io"
	"runtime"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// MaxLine bounds a line's bytes: a commit of 64 MiB, with room for its spelling.
	MaxLine = 80 << 20
	// MaxOpenCalls bounds the requests that are yet to be answered, and MaxWaits
	// those of them that were set aside, which count apart.
	MaxOpenCalls = 4096
	MaxWaits     = 16384
	// maxWeight bounds the weights of either. The longest line leaves room for others beside it.
	maxWeight = MaxLine + longLine
	longLine  = 16 << 20
)

// weigh is about how many bytes a request takes while it is open. An item of a
// list may be three bytes in the line, and hundreds once it is decoded.
func weigh(line []byte) int64 {
	const item = 256
	return min(int64(len(line))+item*int64(bytes.Count(line, []byte(","))), MaxLine)
}

// room bounds some requests, in number and in weight.
type room struct{ places, weight *semaphore.Weighted }

func newRoom(places int64) room {
	return room{semaphore.NewWeighted(places), semaphore.NewWeighted(maxWeight)}
}

// enter waits for room, and reports whether there was any before ctx ended.
func (r room) enter(ctx context.Context, weight int64) bool {
	acquire := func(s *semaphore.Weighted, n int64) bool { return s.TryAcquire(n) || s.Acquire(ctx, n) == nil }
	if !acquire(r.places, 1) {
		return false
	}
	if !acquire(r.weight, weight) {
		r.places.Release(1)
		return false
	}
	return true
}

func (r room) leave(weight int64) {
	r.weight.Release(weight)
	r.places.Release(1)
}

// pacedInput stops in a long line until there is room for the longest, and then
// collects the garbage of the last. Each takes several times its size on its way
// to the file, so two together could take a gigabyte.
type pacedInput struct {
	in        io.Reader
	calls     room
	sinceLine int // bytes read since the last request
}

func (p *pacedInput) Read(buf []byte) (int, error) {
	n, err := p.in.Read(buf)
	if p.sinceLine < longLine && p.sinceLine+n >= longLine {
		p.calls.enter(context.Background(), MaxLine)
		p.calls.leave(MaxLine)
		runtime.GC()
	}
	p.sinceLine += n
	return n, err
}

// SetAside is for a request whose answer may depend on later ones, which it must
// not keep out. It counts among the waits from now on. If those are at their
// limit and none ends for a second, SetAside reports false, and the request must
// be failed. Only the handler that [Conn.Serve] calls may call it.
func (r *Request) SetAside() bool {
	if len(r.Params) >= longLine {
		return true // it stays in the way of other long lines, as two could take a gigabyte
	}
	c, patience := r.conn, time.Second
	if c.waitsStuck {
		patience = 0
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if c.waitsStuck = !c.waits.enter(ctx, r.weight); c.waitsStuck {
		return false
	}
	r.room.leave(r.weight)
	r.room = c.waits
	return true
}
