package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

func TestMain(m *testing.M) {
	hostdtest.Main(m, map[string]hostdtest.Program{
		"work": func(ctx context.Context, db *hostd.DB, _ []string) error {
			return newPool(db, io.Discard).work(ctx, nil)
		},
	})
}

func TestProcessesHashEachFileOnce(t *testing.T) {
	g := hostdtest.New(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	pool := func(args ...string) string {
		var printed strings.Builder
		if err := run(ctx, nil, g.Path, args, &printed); err != nil {
			t.Fatalf("%q: %v", args, err)
		}
		return printed.String()
	}
	for range 3 {
		g.Spawn(hostdtest.Run("work"))
	}
	dir, want := t.TempDir(), ""
	var paths []string
	for i := range 20 {
		path := filepath.Join(dir, fmt.Sprintf("%02d.txt", i))
		if err := os.WriteFile(path, []byte(path), 0o600); err != nil {
			t.Fatal(err)
		}
		paths = append(paths, path)
		want += fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(path)), path)
	}
	pool(append([]string{"add"}, paths...)...)
	for _, path := range paths {
		g.WaitRow("digests", path)
	}
	if got := pool("sums"); got != want {
		t.Errorf("the sums are\n%swant\n%s", got, want)
	}
	if total := g.WaitRow("totals", "hashed").Value; string(total) != `{"files":20}` {
		t.Errorf("the total is %s", total)
	}
}
