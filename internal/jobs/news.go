package jobs

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
)

// mentions finds, without decoding, the entries in which a queue's jobs come to some states.
type mentions []string

func mentionsOf(queue string, states ...protocol.JobState) (m mentions) {
	for _, state := range states {
		m = append(m, adapter.JobMention(queue, state))
	}
	return m
}

// in is also true for no entries, which is a reset.
func (m mentions) in(entries []protocol.Entry) bool {
	return len(entries) == 0 || slices.ContainsFunc(entries, func(e protocol.Entry) bool {
		return slices.ContainsFunc(m, func(text string) bool { return strings.Contains(e.Changes, text) })
	})
}

// followNews passes on what the log says of the queue. If the log fails, so does the worker.
func (w *worker) followNews(ctx context.Context, version int64) {
	anything, losses := mentionsOf(w.queue, ""), mentionsOf(w.queue, protocol.JobLost, protocol.JobCancelled)
	work := mentionsOf(w.queue, protocol.JobReady, protocol.JobDelayed)
	reader := w.member.Log().Follow(version)
	defer reader.Close()
	for {
		entries, err := reader.Next(ctx)
		if err != nil {
			if ctx.Err() == nil {
				w.stop(err)
			}
			return
		}
		if !anything.in(entries) {
			continue
		}
		if w.activity.Notify(); w.options.Drain || work.in(entries) {
			w.work.Notify()
		}
		if losses.in(entries) {
			w.mu.Lock()
			w.losses++
			running := slices.Collect(maps.Keys(w.running))
			w.mu.Unlock()
			w.checkClaims(ctx, running...)
		}
	}
}

// checkClaims ends the contexts of the attempts whose claims no longer stand.
func (w *worker) checkClaims(ctx context.Context, attempts ...*attempt) {
	if len(attempts) == 0 {
		return
	}
	running, err := member.Read(ctx, w.member, func(c *adapter.Conn) ([]*protocol.Job, error) { return c.RunningJobs(w.queue) })
	if err != nil {
		return // the fence holds all the same
	}
	claims := map[int64]int64{}
	for _, job := range running {
		claims[job.ID] = job.Claim
	}
	for _, a := range attempts {
		if claims[a.job.ID] != a.job.Claim {
			a.cancel(protocol.Coded(protocol.Conflict, protocol.CodeFenced, "job %d was cancelled, or given to another worker", a.job.ID))
		}
	}
}
