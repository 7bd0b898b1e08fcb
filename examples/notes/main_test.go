package main

import (
	"bufio"
	"context"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hostd/hostd/hostdtest"
)

func TestAWatcherSeesOthersNotesAndTheirCascade(t *testing.T) {
	path := hostdtest.New(t).Path
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	screen, out := io.Pipe()
	var running sync.WaitGroup
	defer func() { cancel(); _ = screen.Close(); running.Wait() }()
	running.Go(func() { _ = out.CloseWithError(run(ctx, path, []string{"watch"}, out)) })
	lines := bufio.NewScanner(screen)
	step := func(want string, times int, args ...string) {
		t.Helper()
		for range times {
			running.Go(func() {
				if err := run(context.Background(), path, args, nil); err != nil {
					t.Error(err)
				}
			})
		}
		for strings.TrimSpace(lines.Text()) != want {
			if !lines.Scan() {
				t.Fatalf("the watcher never showed %s: %v", want, lines.Err())
			}
		}
	}
	step(`"work": 8  "(trash)": 0`, 8, "add", "work", "call back")
	step(`"(trash)": 8`, 1, "drop", "work")
}
