package cli

import (
	"syscall"
	"testing"
	"time"
)

func TestTheSparklineScalesToItsPeakAndFitsTheTerminal(t *testing.T) {
	var rate commitRate
	for second, version := range []int64{1000, 1000, 1001, 1351, 2051, 2051} {
		rate.sample(version, time.Unix(int64(1+second), 0))
	}
	for width, want := range map[int]string{80: "commits/s 0       ▁▂▅█▁  peak 700", 36: "commits/s 0       █▁  peak 700", 10: "commits/s…"} {
		if got := rate.line(width); got != want {
			t.Errorf("in %d columns got %q, want %q", width, got, want)
		}
	}
}

func TestWatchedStatusFollowsMembersRolesAndCommitsOnAPipe(t *testing.T) {
	t.Parallel()
	db := newPath(t)
	first := joined(t, db)
	watcher := launch(t, db, "status", "--watch")
	watcher.expect(`"version":0`, `"commitsPerSecond":0}`)
	launch(t, db, "lead", "poll", "--member-name", "poller", "--", "cat")
	watcher.skipTo(`"roles":["poll"]`)
	first.request(1, "commit", onePut)
	watcher.skipTo(`"version":1`)
	first.signal(syscall.SIGKILL)
	watcher.skipTo(`"term":2`)
	watcher.signal(syscall.SIGINT)
	if _, code := watcher.finish(); code != 130 {
		t.Errorf("the exit code is %d", code)
	}
}
