package command

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hostd/hostd"
)

// unreadRows is many times what a pipe and the command's buffer take.
const unreadRows = 2000

// startUnread runs a command on a collection, calls begin, awaits more output, and then deletes all rows.
func startUnread(t *testing.T, begin func(*running), args ...string) (*hostd.DB, *running) {
	path := filepath.Join(t.TempDir(), "a.db")
	db, err := hostd.Open(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	var puts []hostd.Op
	for i := range unreadRows {
		puts = append(puts, hostd.Put("c", fmt.Sprintf("%04d", i), json.RawMessage(fmt.Sprintf(`{"a":"<%04d>%400s"}`, i, ""))))
	}
	if _, err := db.Commit(t.Context(), puts); err != nil {
		t.Fatal(err)
	}
	r := launch(t, path, args...)
	begin(r)
	if _, err := r.lines.Peek(1); err != nil {
		t.Fatal(err)
	}
	if _, err := db.Commit(t.Context(), []hostd.Op{hostd.Truncate("c")}); err != nil {
		t.Fatal(err)
	}
	return db, r
}

func wantEveryRowInOrder(t *testing.T, r *running) {
	t.Helper()
	output, err := io.ReadAll(r.lines)
	lines := strings.Split(strings.TrimSuffix(string(output), "\n"), "\n")
	if err != nil || r.cmd.Wait() != nil || len(lines) != unreadRows {
		t.Fatalf("it printed %d lines: %v", len(lines), err)
	}
	for i, line := range lines {
		if !json.Valid([]byte(line)) || !strings.Contains(line, fmt.Sprintf("<%04d>", i)) {
			t.Fatalf("line %d is %s", i, line)
		}
	}
}

func awaitUnpinnedWAL(t *testing.T, db *hostd.DB) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	for busy, frames, moved := 0, 1, 0; frames != moved; { // no event tells that a reader has left
		if err := db.SQL().QueryRowContext(ctx, "PRAGMA wal_checkpoint").Scan(&busy, &frames, &moved); err != nil {
			t.Fatalf("the WAL is still pinned: %v", err)
		}
	}
}

func TestUnreadOutputPinsNoWALAndStaysOneSnapshot(t *testing.T) {
	for _, args := range [][]string{{"export", "c"}, {"query", "c"}, {"sql", "select value from hostd_documents order by key"}} {
		t.Run(args[0], func(t *testing.T) {
			db, r := startUnread(t, func(*running) {}, args...)
			awaitUnpinnedWAL(t, db)
			wantEveryRowInOrder(t, r)
		})
	}
}

func TestAnUnreadSQLStreamPinsNoWAL(t *testing.T) {
	db, r := startUnread(t, func(r *running) {
		r.request(1, "sqlStream", `{"sql":"select value from hostd_documents"}`)
		r.expect(`"subscription"`)
	}, "rpc")
	awaitUnpinnedWAL(t, db)
	rows := 0
	for done := false; !done; {
		var page struct {
			Params struct {
				Rows []json.RawMessage
				Done bool
			}
		}
		line, err := r.lines.ReadBytes('\n')
		if err := errors.Join(err, json.Unmarshal(line, &page)); err != nil {
			t.Fatal(err)
		}
		rows, done = rows+len(page.Params.Rows), page.Params.Done
	}
	if rows != unreadRows {
		t.Errorf("it sent %d rows", rows)
	}
}
