package jobs

import (
	"context"
	"runtime"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wait"
)

// afterLostRace is how long a worker stands back when others took the jobs that it went for.
// Otherwise every idle worker would make a commit for each job.
var afterLostRace = wait.Backoff{First: 2 * time.Millisecond, Max: 32 * time.Millisecond}

// linger is how long a worker lets jobs gather when they come several at a time, and yet leave it slots to spare.
const linger = 3 * time.Millisecond

// dispatcher keeps a worker's slots filled. It has one commit in flight, which
// records all the attempts that have ended, and claims jobs for all the free slots.
type dispatcher struct {
	*worker
	busy int
	// ended gets, as each slot becomes free, what is still to be recorded, or nil.
	ended      chan *protocol.Finish
	unrecorded []*protocol.Finish
	lostRaces  int
}

// dispatch returns when the worker is to end, and all its slots are free. An error stops the worker.
func (w *worker) dispatch(ctx context.Context) {
	d := &dispatcher{worker: w, ended: make(chan *protocol.Finish, w.options.Concurrency)}
	for {
		for len(d.ended) > 0 {
			d.free(<-d.ended)
		}
		switch finishing := w.finishing(ctx); {
		case len(d.unrecorded) > 0:
			d.fill(ctx)
		case finishing && d.busy == 0:
			return
		case finishing || d.busy == w.options.Concurrency:
			d.free(<-d.ended)
		default:
			if drained := d.seek(ctx); drained {
				return
			}
		}
	}
}

func (d *dispatcher) free(finish *protocol.Finish) {
	d.beacon.busy(-1)
	if d.busy--; finish != nil {
		d.unrecorded = append(d.unrecorded, finish)
	}
}

// fill records what has ended, and starts as many jobs as it can get.
func (d *dispatcher) fill(ctx context.Context) (started int) {
	d.beacon.busy(1) // the jobs are this worker's for as long as the commit takes
	defer d.beacon.busy(-1)
	claims, err := d.record(ctx, d.unrecorded, d.options.Concurrency-d.busy)
	if d.unrecorded = nil; err != nil {
		d.stop(err)
	}
	for _, c := range claims {
		d.beacon.busy(1)
		d.busy, d.lostRaces = d.busy+1, 0
		go d.runSlot(ctx, c, d.ended)
	}
	if len(claims) > 1 && d.busy < d.options.Concurrency {
		wait.Sleep(ctx, linger)
	}
	runtime.Gosched() // so that quick jobs end together, and share the next commit
	return len(claims)
}

// seek claims jobs if there are any, and otherwise waits until that may have changed.
func (d *dispatcher) seek(ctx context.Context) (drained bool) {
	outlook, err := member.Read(ctx, d.member, func(c *adapter.Conn) (adapter.Outlook, error) { return c.Outlook(d.queue) })
	if err != nil {
		d.stop(err)
		return false
	}
	news, untilDue := d.work, time.Until(time.UnixMilli(outlook.Due))
	var due <-chan time.Time
	switch {
	case outlook.Ready || outlook.Due != 0 && untilDue <= 0:
		if d.fill(ctx) > 0 {
			return false
		}
		news, due = nil, time.After(afterLostRace.Delay(d.lostRaces))
		d.lostRaces++
	case outlook.Due != 0:
		due = time.After(min(untilDue, time.Minute)) // timers stand still while the machine sleeps
	case d.options.Drain && !outlook.Running && d.busy == 0:
		return true
	}
	select {
	case finish := <-d.ended:
		d.free(finish)
	case <-news:
	case <-due:
	case <-d.options.Finish:
	case <-ctx.Done():
	}
	return false
}
