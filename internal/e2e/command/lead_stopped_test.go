package command

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// stopPastItsTimeout stops a holder of the only role, as if its renewal were overdue.
func stopPastItsTimeout(t *testing.T, holder *running, db string) {
	holder.signal(syscall.SIGSTOP)
	awaitStopped(holder)
	files, _ := filepath.Glob(db + "-hostd/locks/role-*")
	if len(files) != 1 || os.Chtimes(files[0], time.Time{}, time.Now().Add(-time.Minute)) != nil {
		t.Fatalf("the role's files are %q", files)
	}
}

// awaitFile returns once a file matches a pattern.
func awaitFile(t *testing.T, pattern string) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if files, _ := filepath.Glob(pattern); files != nil {
			return
		}
	}
	t.Fatalf("no file is %s", pattern)
}

func TestTheJobOfAStoppedWrapperIsEndedByItsSuccessor(t *testing.T) {
	t.Parallel()
	byCommand := func(t *testing.T, db string) { launchLead(t, db).expect("term 2") }
	for name, test := range map[string]struct {
		deleteDirectory bool
		takeOver        func(t *testing.T, db string)
	}{
		"a command takes over":            {false, byCommand},
		"after the directory was deleted": {true, byCommand},
		"a program takes over": {false, func(t *testing.T, db string) {
			if err := openHere(t, db).Lead(t.Context(), "poll", func(context.Context, int64) error { return nil }); err != nil {
				t.Fatal(err)
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := newPath(t)
			joined(t, db)
			// The job and its children alone have this pipe open, so it ends when the last of them does.
			alive := filepath.Join(t.TempDir(), "alive")
			if err := syscall.Mkfifo(alive, 0o600); err != nil {
				t.Fatal(err)
			}
			job, err := os.OpenFile(alive, os.O_RDONLY|syscall.O_NONBLOCK, 0)
			if err != nil {
				t.Fatal(err)
			}
			defer job.Close()
			// One child is orphaned within the group, and one leaves it where there is a setsid.
			first := launch(t, db, "lead", "poll", "--", "sh", "-c",
				`exec 3>"$0"; (sleep 120 &); $(command -v setsid) sleep 120 & echo "term $HOSTD_TERM"; wait`, alive)
			first.expect("term 1")
			if test.deleteDirectory {
				if err := os.Rename(db+"-hostd", db+"-deleted"); err != nil {
					t.Fatal(err)
				}
				awaitFile(t, db+"-hostd/guard-*")
				awaitFile(t, db+"-hostd/locks/role-*")
			}
			joined(t, db).finish() // by which time the wrapper has told its guard of the job
			stopPastItsTimeout(t, first, db)
			test.takeOver(t, db)

			_ = job.SetReadDeadline(time.Now().Add(time.Minute))
			if _, err := io.ReadAll(job); err != nil {
				t.Errorf("the first job runs on: %v", err)
			}
			first.signal(syscall.SIGCONT)
			if _, code := first.finish(); code != 125 || !strings.Contains(first.stderr.String(), `lost role "poll"`) {
				t.Errorf("it exited with %d, and said %s", code, &first.stderr)
			}
			if left, _ := filepath.Glob(db + "-hostd/guard-*-1"); left != nil {
				t.Errorf("%s is left", left)
			}
		})
	}
}
