package command

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAFailureAfterTheWriteSaysThatItWasMade(t *testing.T) {
	t.Parallel()
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer full.Close()
	reader, closed, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer closed.Close()
	_ = reader.Close()

	s := newSite(t)
	fails := func(output *os.File, code int, made bool, input string, args ...string) {
		t.Helper()
		var said strings.Builder
		cmd := s.command(args...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), output, &said
		if _ = cmd.Run(); cmd.ProcessState.ExitCode() != code || strings.Contains(said.String(), "the write was made") != made {
			t.Errorf("hostd %s ended with %s, and said %q", args, cmd.ProcessState, &said)
		}
	}
	for _, args := range [][]string{
		{"put", "c", "k", "{}"},
		{"sql", "create table t(n)"},
		{"sql", "insert into t values(zeroblob(100000)) returning n"}, // more than the output's buffer
		{"index", "add", "c", "n"},
		{"index", "drop", "c", "n"},
		{"schema", "c", "1"},
		{"settings", "--log-commits", "1000"},
		{"outbox", "discard", "--all"},
		{"backup", filepath.Join(t.TempDir(), "copy.db")},
	} {
		fails(full, 1, true, "", args...)
	}
	fails(full, 1, true, `{"id":1}`, "import", "c")
	fails(full, 1, true, `{"jsonrpc":"2.0","id":1,"method":"commit","params":`+onePut+`}`, "rpc")
	fails(closed, 141, true, "", "incr", "c", "k", "n")

	fails(full, 4, false, "", "insert", "c", "k", "{}")
	fails(full, 1, false, "", "schema", "c", "1")
	fails(closed, 141, false, "", "get", "c", "k")
	s.expect(0, `{"n":1}`, "get", "c", "k")
}
