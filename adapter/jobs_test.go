package adapter

import (
	"testing"

	"github.com/hostd/hostd/internal/protocol"
)

// finishJobs adds some to a queue, and brings each to a state.
func finishJobs(s sender, queue string, state protocol.JobState, n int) {
	s.transact(func(tx *Tx) error {
		for range n {
			id, err := tx.enqueue(&protocol.Op{Queue: queue, Value: []byte("0")})
			s.check(err)
			s.check(tx.moveJob(queue, &protocol.Job{ID: id}, state, tx.now))
		}
		return tx.Log(newIdentity())
	})
}

func wantJobCount(s sender, queue string, state protocol.JobState, want int64) {
	s.t.Helper()
	counts, err := s.conn.CountJobs(s.t.Context(), queue)
	if s.check(err); counts[state] != want {
		s.t.Errorf("%q has %d jobs that are %s, want %d", queue, counts[state], state, want)
	}
}

func TestOldJobsArePrunedAsOthersOfTheirQueueAndStateFinish(t *testing.T) {
	s := newSender(t, Settings{})
	for _, state := range []protocol.JobState{protocol.JobDone, protocol.JobCancelled, protocol.JobDead} {
		finishJobs(s, "q", state, 10)
	}
	finishJobs(s, "other", protocol.JobDone, 10)
	s.transact(func(tx *Tx) error { return tx.Do(`UPDATE hostd_jobs SET at = at - ? - 1`, int64(keptJobsMs)) })

	finishJobs(s, "q", protocol.JobDone, jobPruneStep)
	wantJobCount(s, "q", protocol.JobDone, jobPruneStep)
	wantJobCount(s, "q", protocol.JobCancelled, 10)
	wantJobCount(s, "other", protocol.JobDone, 10)

	finishJobs(s, "q", protocol.JobCancelled, jobPruneStep)
	wantJobCount(s, "q", protocol.JobCancelled, jobPruneStep)
	finishJobs(s, "q", protocol.JobDead, jobPruneStep)
	wantJobCount(s, "q", protocol.JobDead, 10+jobPruneStep)
}

func TestJobsPastTheKeptNumberArePruned(t *testing.T) {
	s := newSender(t, Settings{})
	finishJobs(s, "q", protocol.JobDone, 11)
	// The last is ranked as if the kept number had finished since the others.
	s.transact(func(tx *Tx) error {
		return tx.Do(`UPDATE hostd_jobs SET rank = rank + ? WHERE id = 11`, int64(keptJobs))
	})
	finishJobs(s, "q", protocol.JobDone, jobPruneStep)
	wantJobCount(s, "q", protocol.JobDone, 1+jobPruneStep)
}
