package jobs

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/internal/wait"
)

// states gives jobs those that they are in to all intents: no commit is made as a
// delay ends, nor as a worker dies while no other runs.
type states struct {
	member *member.Member
	now    int64
	gone   map[string]bool // by worker
}

func newStates(m *member.Member) *states {
	return &states{m, time.Now().UnixMilli(), map[string]bool{}}
}

func (s *states) of(job *protocol.Job) protocol.JobState {
	switch {
	case job.State == protocol.JobDelayed && job.At <= s.now:
		return protocol.JobReady
	case job.State != protocol.JobRunning || !s.hasGone(job.Worker):
		return job.State
	case job.Attempt >= job.Attempts:
		return protocol.JobDead
	}
	return protocol.JobReady
}

// update gives a job that state, and the error that its worker's death will leave.
func (s *states) update(job *protocol.Job) {
	state := s.of(job)
	if job.State == protocol.JobRunning && state != job.State {
		job.Error = deathOf(job.Worker)
	}
	job.State = state
}

func (s *states) hasGone(w protocol.Worker) bool {
	gone, known := s.gone[w.ID]
	if !known {
		gone = system.Gone(w.PID) && !s.member.Dir().IsHeld(holderOf(w).Lock)
		s.gone[w.ID] = gone
	}
	return gone
}

// Counts are those of one queue's jobs, by state.
type Counts struct {
	Queue   string
	ByState map[protocol.JobState]int64
}

// Count counts the jobs of a queue, or of each if that is empty.
func Count(ctx context.Context, m *member.Member, queue string) (all []Counts, err error) {
	ctx, done := m.Interruptible(ctx)
	defer done()
	err = m.Snapshot(ctx, func(c *adapter.Conn, _ int64) (err error) {
		names, states := []string{queue}, newStates(m)
		if all = nil; queue == "" {
			names, err = c.Queues(ctx)
		}
		for i := 0; i < len(names) && err == nil; i++ {
			counts := Counts{Queue: names[i]}
			counts.ByState, err = count(ctx, c, names[i], states)
			all = append(all, counts)
		}
		return err
	})
	return all, member.WhyInterrupted(ctx, err)
}

func count(ctx context.Context, c *adapter.Conn, queue string, states *states) (map[protocol.JobState]int64, error) {
	counts, err := c.CountJobs(ctx, queue)
	if err != nil {
		return nil, err
	}
	running, err := c.RunningJobs(queue)
	for _, job := range running {
		counts[protocol.JobRunning]--
		counts[states.of(job)]++
	}
	return counts, err
}

// List streams a queue's jobs by id, from after on: those in a state, or all if that is empty.
func List(ctx context.Context, m *member.Member, queue string, state protocol.JobState, after int64, visit func(*protocol.Job) bool) error {
	stored := protocol.JobStates
	switch {
	case state != "" && !slices.Contains(stored, state):
		return protocol.Errorf(protocol.Invalid, "a job's state is ready, delayed, running, done, dead or cancelled, not %.40q", state)
	case state == protocol.JobReady:
		stored = []protocol.JobState{state, protocol.JobRunning, protocol.JobDelayed}
	case state != "":
		stored = []protocol.JobState{state, protocol.JobRunning}
	}
	return m.Snapshot(ctx, func(c *adapter.Conn, _ int64) error {
		states := newStates(m)
		return c.Jobs(ctx, queue, stored, after, func(job *protocol.Job) bool {
			states.update(job)
			return state != "" && job.State != state || visit(job)
		})
	})
}

// Wait returns a job once it is finished.
func Wait(ctx context.Context, m *member.Member, queue string, id int64) (job *protocol.Job, err error) {
	ctx, cancel := wait.Bounded(ctx)
	defer cancel()
	version, err := m.Version(ctx)
	if err != nil {
		return nil, err
	}
	reader, own := m.Log().Follow(version), mentions{adapter.JobMentionOf(id)}
	defer reader.Close()
	for look := true; ; {
		if look {
			job, err = member.ReadDurable(ctx, m, func(c *adapter.Conn) (*protocol.Job, error) { return c.Job(queue, id) })
			if err != nil {
				return nil, err
			}
			if newStates(m).update(job); job.State.Finished() {
				return job, nil
			}
		}
		entries, err := reader.Next(ctx)
		if errors.Is(err, context.DeadlineExceeded) {
			if newStates(m).update(job); job.State.Finished() { // its only worker has died meanwhile
				return job, nil
			}
			return nil, protocol.Errorf(protocol.Timeout, "job %d was still %s at the deadline", id, job.State)
		} else if err != nil {
			return nil, err
		}
		look = own.in(entries)
	}
}
