package cli

import (
	"context"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
)

func allCommands(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, sub := range cmd.Commands() {
		all = append(all, allCommands(sub)...)
	}
	return all
}

func wordsOf(cmd *cobra.Command, more ...string) []string {
	return append(strings.Fields(cmd.CommandPath())[1:], more...)
}

// runToEnd runs a command as a process, and returns its output and exit code.
func runToEnd(t *testing.T, db string, args ...string) (out string, code int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "hostd", append([]string{"--db", db}, args...)...)
	cmd.Stderr = &stderr
	printed, err := cmd.Output()
	if cmd.ProcessState == nil || ctx.Err() != nil || strings.Contains(stderr.String(), "DATA RACE") {
		t.Fatalf("hostd %s: %v\n%s", args[0], err, &stderr)
	}
	return string(printed), cmd.ProcessState.ExitCode()
}

// withTodos returns the path of a database with one row.
func withTodos(t *testing.T) string {
	t.Helper()
	db := filepath.Join(t.TempDir(), "app.db")
	if _, code := runToEnd(t, db, "put", "todos", "a", "{}"); code != 0 {
		t.Fatalf("put exited with %d", code)
	}
	return db
}

func TestEachCommandHasAnExampleOfItself(t *testing.T) {
	for _, cmd := range allCommands(newApp().rootCommand()) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("the example of %s is %q", cmd.CommandPath(), cmd.Example)
		}
	}
}

func TestUnknownSubcommandsAreBadUsage(t *testing.T) {
	db := withTodos(t)
	for _, cmd := range allCommands(newApp().rootCommand()) {
		if cmd.HasSubCommands() || cmd.Name() == "help" {
			if out, code := runToEnd(t, db, wordsOf(cmd, "nonsense")...); code != 2 || out != "" {
				t.Errorf("%s nonsense exited with %d and printed %q", cmd.CommandPath(), code, out)
			}
		}
	}
}

func TestCompletionKnowsCollectionsWhereverOneIsTaken(t *testing.T) {
	db := withTodos(t)
	lines := [][]string{{"sync", "--collection"}, {"sync", "--collection", "notes"}, {"sync", "--on-demand"}}
	for _, cmd := range allCommands(newApp().rootCommand()) {
		if strings.Contains(cmd.Use, "COLLECTION") {
			lines = append(lines, wordsOf(cmd))
		}
	}
	for _, line := range lines {
		out, _ := runToEnd(t, db, append(append([]string{cobra.ShellCompRequestCmd}, line...), "to")...)
		if !strings.HasPrefix(out, "todos\n") {
			t.Errorf("%s completes to %q", line, out)
		}
	}
}
