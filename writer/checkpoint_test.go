package writer

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostd/hostd/internal/wait"
)

// fill makes commits of about a megabyte, half of it in the log.
func (r *rig) fill(commits int) {
	for range commits {
		op := insert(fmt.Sprint(r.seq))
		op.Value = []byte(`{"text":"` + strings.Repeat("x", 1<<19) + `"}`)
		r.send(r.job(op))
		r.wantBatch(fmt.Sprint(r.seq))
	}
}

func (r *rig) size(suffix string) int64 {
	info, err := os.Stat(r.file.Path() + suffix)
	check(r.t, err)
	return info.Size()
}

func TestACheckpointFollowsTheCommitThatFillsTheWAL(t *testing.T) {
	r := newRig(t)
	r.fill(10) // too little for SQLite's own
	ctx, cancel := wait.Bounded(t.Context())
	defer cancel()
	for r.size("") < 7<<20 { // nothing tells of a checkpoint
		if !wait.Sleep(ctx, time.Millisecond) {
			t.Fatal("the WAL was not copied into the file")
		}
	}
}

func TestTheWALStaysShortUnderCommitsWithoutAPause(t *testing.T) {
	r := newRig(t)
	for range 60 {
		if r.fill(1); r.size("-wal") > 32<<20 {
			t.Fatalf("after %d commits it has %d bytes", r.seq, r.size("-wal"))
		}
	}
}

// duringCheckpoint starts work while a checkpoint runs beside commits, and wants it to wait for that.
func (r *rig) duringCheckpoint(work func()) {
	var over atomic.Bool
	var working sync.WaitGroup
	check(r.t, r.besideCommits(func() error {
		working.Go(func() {
			if work(); !over.Load() {
				r.t.Error("it did not wait for the checkpoint")
			}
		})
		time.Sleep(50 * time.Millisecond) // for it to go wrong in
		over.Store(true)
		return nil
	}))
	working.Wait()
}

func TestAPauseWaitsForACheckpointAndKeepsTheNextBack(t *testing.T) {
	r := newRig(t)
	var resume func()
	var err error
	r.duringCheckpoint(func() { resume, err = r.Pause(t.Context()) })
	check(t, err)
	var resumed atomic.Bool
	time.AfterFunc(20*time.Millisecond, func() { resumed.Store(true); resume() })
	check(t, r.besideCommits(func() error {
		if !resumed.Load() {
			t.Error("a checkpoint ran during the pause")
		}
		return nil
	}))
}

func TestAnApplicationsCheckpointWaitsForThatOfAnyMember(t *testing.T) {
	r := newRig(t)
	other := openRig(t, r.file.Path())
	var err error
	r.duringCheckpoint(func() { err = other.Maintain(t.Context(), func() error { return nil }) })
	check(t, err)
}
