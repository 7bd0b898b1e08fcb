package jobs

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/rundir"
	"github.com/hostd/hostd/internal/wait"
)

// watchSpacing is the least time between two looks at who has jobs.
const watchSpacing = 20 * time.Millisecond

// watchOthers keeps a watch on each other worker for as long as that has jobs.
func (w *worker) watchOthers(ctx context.Context) {
	watches := map[protocol.Worker]context.CancelFunc{}
	var watching sync.WaitGroup
	defer watching.Wait()
	for {
		running, err := member.Read(ctx, w.member, func(c *adapter.Conn) ([]*protocol.Job, error) { return c.RunningJobs(w.queue) })
		if err != nil {
			w.activity.Notify() // the news ends the worker if the file is lost
		}
		busy := map[protocol.Worker]bool{}
		for _, job := range running {
			other := job.Worker
			if busy[other] = true; other.ID != w.self.ID && watches[other] == nil {
				var watch context.Context
				watch, watches[other] = context.WithCancel(ctx)
				watching.Go(func() { w.watch(watch, other) })
			}
		}
		for other, end := range watches {
			if !busy[other] {
				end()
				delete(watches, other)
			}
		}
		wait.Sleep(ctx, watchSpacing)
		select {
		case <-w.activity:
		case <-ctx.Done():
			return
		}
	}
}

// watch frees another worker's jobs whenever that is gone or silent, until ctx ends.
func (w *worker) watch(ctx context.Context, other protocol.Worker) {
	holder, dir := holderOf(other), w.member.Dir()
	// By then the watch has been ended, unless the worker has jobs still or again.
	pauses := wait.Backoff{First: 2 * watchSpacing, Max: time.Second}
	for round := 0; ; round++ {
		verdict := dir.AwaitEnd(ctx, holder, func(bool) bool { return true })
		if verdict == rundir.Undecided {
			return
		}
		why := deathOf(other)
		if verdict == rundir.Silent {
			why = fmt.Sprintf("its worker, pid %d, was silent for its lease of %v", other.PID, holder.Timeout)
		}
		version, err := w.member.Version(ctx) // if it thaws, it keeps what it claims from then on
		if err == nil {
			_, err = Commit(ctx, w.member, "", protocol.QueueStep{Release: &protocol.Release{Worker: other.ID, UpTo: version, Error: why}}.Op(w.queue))
		}
		if err == nil && verdict == rundir.Gone {
			_ = dir.Locks.Remove(holder.Lock) // or a later worker does
		}
		if !wait.Sleep(ctx, pauses.Delay(round)) {
			return
		}
	}
}

func deathOf(w protocol.Worker) string { return fmt.Sprintf("its worker, pid %d, has died", w.PID) }

// ReleaseOrphans frees the jobs of workers that died while no other watched.
func ReleaseOrphans(ctx context.Context, m *member.Member, queue string) error {
	running, err := member.Read(ctx, m, func(c *adapter.Conn) ([]*protocol.Job, error) { return c.RunningJobs(queue) })
	states, released := newStates(m), map[string]bool{}
	for i := 0; i < len(running) && err == nil; i++ {
		if w := running[i].Worker; states.hasGone(w) && !released[w.ID] {
			released[w.ID] = true
			_, err = Commit(ctx, m, "", protocol.QueueStep{Release: &protocol.Release{Worker: w.ID, UpTo: math.MaxInt64, Error: deathOf(w)}}.Op(queue))
		}
	}
	return err
}
