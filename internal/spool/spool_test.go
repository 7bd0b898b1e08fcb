package spool

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"testing"
)

func writeLines(w io.Writer) {
	for i := range 1000 {
		_, _ = fmt.Fprintln(w, i) // the comparison finds what is lost
	}
}

// finish drains w into the pipe, and checks all that comes out of it.
func finish(t *testing.T, w *Writer, pipe *io.PipeReader, before func()) {
	go func() {
		before()
		_ = w.out.(*io.PipeWriter).CloseWithError(w.Drain())
	}()
	var want bytes.Buffer
	writeLines(&want)
	if got, err := io.ReadAll(pipe); err != nil || !bytes.Equal(got, want.Bytes()) {
		t.Errorf("the reader got %d of %d bytes: %v", len(got), want.Len(), err)
	}
}

func TestWritesEndThoughNobodyReads(t *testing.T) {
	pipe, out := io.Pipe()
	w := New(t.Context(), out, 0)
	writeLines(w)
	finish(t, w, pipe, func() {})
}

func TestNothingIsLostWhileTheFileIsBothWrittenAndReadOrCannotBeHad(t *testing.T) {
	for name, c := range map[string]struct {
		limit int64
		dir   string
	}{"room": {0, t.TempDir()}, "limit": {100, t.TempDir()}, "no directory": {0, filepath.Join(t.TempDir(), "missing")}} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("TMPDIR", c.dir)
			pipe, out := io.Pipe()
			w := New(t.Context(), out, c.limit)
			_, _ = w.Write(nil) // which uses up the patience
			finish(t, w, pipe, func() { writeLines(w) })
		})
	}
}
