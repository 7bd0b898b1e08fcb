package release

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// repositoryWith commits a command, changes it in the working tree, and returns
// an empty cache that looks at the repository from a subdirectory.
func repositoryWith(t *testing.T, program string) cache {
	t.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		skipOrFail(t, errors.Join(ErrUnavailable, err))
	}
	// A git hook sets these, and they would lead git to the real repository.
	for _, name := range []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"} {
		t.Setenv(name, "")
		check(t, os.Unsetenv(name))
	}
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	top := t.TempDir()
	git := func(args ...string) string {
		out, err := output(exec.Command("git", append([]string{"-C", top, "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...))
		check(t, err)
		return strings.TrimSpace(string(out))
	}
	dir := filepath.Join(top, "cmd", "hostd")
	check(t, os.MkdirAll(dir, 0o700))
	check(t, os.WriteFile(filepath.Join(top, "go.mod"), []byte("module example\n"), 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(program), 0o600))
	git("init")
	git("add", ".")
	git("commit", "-m", "Release")
	check(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte("changed since"), 0o600))
	return cache{repository: dir, commit: git("rev-parse", "HEAD"), dir: t.TempDir()}
}

func TestTheCommandIsBuiltFromTheCommitAndKept(t *testing.T) {
	c := repositoryWith(t, `package main; func main() { print("released") }`)
	for range 2 {
		path, err := c.command()
		check(t, err)
		if out, err := exec.Command(path).CombinedOutput(); string(out) != "released" {
			t.Errorf("%s printed %q (%v)", path, out, err)
		}
		c.repository = t.TempDir() // only the cache can serve the next call
	}
}

func TestAMissingCommitIsUnavailableAndABrokenBuildIsNot(t *testing.T) {
	c := repositoryWith(t, "not Go")
	if _, err := c.command(); err == nil || errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), "main.go") {
		t.Errorf("a broken build gave %v", err)
	}
	c.commit, c.dir = Commit, t.TempDir()
	for _, c.repository = range []string{c.repository, t.TempDir()} {
		if _, err := c.command(); !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), Commit[:7]) {
			t.Errorf("in %s: %v", c.repository, err)
		}
	}
}

// Each call opens the lock's file anew, so goroutines contend as processes do.
func TestConcurrentCallersShareOneResultAndNeverAFailedOne(t *testing.T) {
	c := cache{dir: t.TempDir()}
	if _, err := c.ensure("file", func(target string) error {
		return errors.Join(os.WriteFile(target, []byte("half"), 0o600), errors.New("failed"))
	}); err == nil {
		t.Error("the failure was not reported")
	}
	var (
		made    atomic.Int32
		callers sync.WaitGroup
	)
	for range 8 {
		callers.Go(func() {
			path, err := c.ensure("file", func(target string) error {
				made.Add(1)
				return os.WriteFile(target, []byte("whole"), 0o600)
			})
			if got, _ := os.ReadFile(path); string(got) != "whole" {
				t.Errorf("got %q (%v)", got, err)
			}
		})
	}
	if callers.Wait(); made.Load() != 1 {
		t.Errorf("it was made %d times", made.Load())
	}
}

// recorder notes how a test would have ended.
type recorder struct {
	testing.TB
	ended string
}

func (r *recorder) Skip(...any)  { r.ended = "skipped" }
func (r *recorder) Fatal(...any) { r.ended = "failed" }

func TestOnlyAnUnavailableReleaseOutsideCIIsSkipped(t *testing.T) {
	for _, c := range []struct {
		ci   string
		err  error
		want string
	}{
		{"", nil, ""},
		{"", ErrUnavailable, "skipped"},
		{"true", ErrUnavailable, "failed"},
		{"", errors.New("no C compiler"), "failed"},
	} {
		t.Setenv("CI", c.ci)
		r := &recorder{TB: t}
		if skipOrFail(r, c.err); r.ended != c.want {
			t.Errorf("with CI=%q and the error %v: got %q, want %q", c.ci, c.err, r.ended, c.want)
		}
	}
}
