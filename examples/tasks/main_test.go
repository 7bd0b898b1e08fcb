package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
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
	running.Go(func() { _ = out.CloseWithError(run(ctx, g.Path, "ann", []string{"board"}, out)) })
	tasks := func(args ...string) string {
		var printed strings.Builder
		if err := run(ctx, g.Path, "ann", args, &printed); err != nil {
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

func TestUndoTakesBackOnlyTheUsersOwnLastChange(t *testing.T) {
	g := hostdtest.New(t)
	try := func(user string, args ...string) (string, error) {
		var printed strings.Builder
		err := run(t.Context(), g.Path, user, args, &printed)
		return printed.String(), err
	}
	as := func(user string, args ...string) string {
		t.Helper()
		printed, err := try(user, args...)
		if err != nil {
			t.Fatalf("%s: %q: %v", user, args, err)
		}
		return printed
	}
	wantBoard := func(states ...string) {
		t.Helper()
		var got []string
		for line := range strings.Lines(as("cy", "label", "home")) {
			got = append(got, strings.Fields(line)[1])
		}
		if !slices.Equal(got, states) {
			t.Fatalf("the tasks are %q, not %q", got, states)
		}
	}
	wantRefusal := func(user, why string) {
		t.Helper()
		if _, err := try(user, "undo"); err == nil || !strings.Contains(err.Error(), why) {
			t.Fatalf("the undo of %s gave %v", user, err)
		}
	}
	first := as("ann", "add", "a", "home")[:36]
	second := as("bo", "add", "b", "home")[:36]
	as("ann", "claim", "ann")
	as("bo", "claim", "ann")
	as("ann", "done", first)
	as("bo", "done", second)
	wantRefusal("cy", "nothing to undo")

	as("ann", "undo")
	wantBoard("taken", "done")
	if credited := g.WaitRow("people", "ann").Value; string(credited) != `{"done":1}` {
		t.Errorf("ann has %s", credited)
	}
	as("ann", "undo")
	wantBoard("ready", "done")
	as("cy", "claim", "cy")
	wantRefusal("ann", "somebody else")
	as("cy", "undo")
	as("ann", "undo")
	wantBoard("done")
	wantRefusal("ann", "nothing to undo")
}
