package cli

import (
	"path/filepath"
	"strings"
	"syscall"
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

// withTodos returns the path of a database with one row.
func withTodos(t *testing.T) string {
	t.Helper()
	db := filepath.Join(t.TempDir(), "app.db")
	if _, code := launch(t, db, "put", "todos", "a", "{}").finish(); code != 0 {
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
			if out, code := launch(t, db, wordsOf(cmd, "nonsense")...).finish(); code != 2 || out != "" {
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
		out, _ := launch(t, db, append(append([]string{cobra.ShellCompRequestCmd}, line...), "to")...).finish()
		if !strings.HasPrefix(out, "todos\n") {
			t.Errorf("%s completes to %q", line, out)
		}
	}
}

func TestCommandsThatFollowEndQuietlyOnInterruptOrAClosedPipe(t *testing.T) {
	db := withTodos(t)
	for _, line := range [][]string{
		{"watch", "--since", "0"}, {"query", "todos", "--live"}, {"sql", "--live", "select key from hostd_documents"}, {"status", "--watch"},
	} {
		for want, end := range map[int]func(*running){
			130: func(r *running) { r.signal(syscall.SIGINT) },
			141: func(r *running) { _ = r.stdout.Close() },
		} {
			r := launch(t, db, line...)
			r.line()
			end(r)
			stuck := time.AfterFunc(10*time.Second, func() { _ = r.cmd.Process.Kill() })
			_, _ = r.cmd.Wait(), stuck.Stop()
			if code := r.cmd.ProcessState.ExitCode(); code != want || r.stderr.String() != "" {
				t.Errorf("%s exited with %d, not %d, and said %q", line, code, want, &r.stderr)
			}
		}
	}
}
