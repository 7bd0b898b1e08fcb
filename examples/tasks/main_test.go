package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hostd/hostd/hostdtest"
)

func TestWorkersShareTheTasksWhileABoardFollows(t *testing.T) {
	g := hostdtest.New(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	screen, out := io.Pipe()
	var running, working sync.WaitGroup
	defer func() { cancel(); _ = screen.Close(); running.Wait() }()
	running.Go(func() { _ = out.CloseWithError(run(ctx, g.Path, []string{"board"}, out)) })
	tasks := func(args ...string) string {
		var printed strings.Builder
		if err := run(ctx, g.Path, args, &printed); err != nil {
			t.Errorf("%q: %v", args, err)
		}
		return printed.String()
	}
	for i := range 5 {
		tasks("add", fmt.Sprint("Write chapter ", 12-i), "book")
	}
	tasks("add", "Fix the café's door", "urgent")
	if found := tasks("find", "cafe", "do"); strings.Count(found, "\n") != 1 || !strings.Contains(tasks("claim", "ann"), found[:36]) {
		t.Errorf("the urgent task was not found, or not the first to be claimed: %s", found)
	}
	if book := tasks("label", "book"); strings.Index(book, "chapter 9") > strings.Index(book, "chapter 10") || strings.Count(book, "\n") != 5 {
		t.Errorf("the book's tasks are\n%s", book)
	}
	for range 4 {
		working.Go(func() {
			key, _, _ := strings.Cut(tasks("claim", "bo"), " ")
			tasks("done", key)
		})
	}
	working.Wait()
	for lines := bufio.NewScanner(screen); lines.Text() != "done: 4  ready: 1  taken: 1"; {
		if !lines.Scan() {
			t.Fatalf("the board never showed the end: %v", lines.Err())
		}
	}
	if credited := g.WaitRow("people", "bo").Value; string(credited) != `{"done":4}` {
		t.Errorf("bo has %s", credited)
	}
}
