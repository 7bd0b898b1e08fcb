package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

// reportImport prints the median times of import and of sqlite3, which take turns on new files.
func reportImport(ctx context.Context, hostd, input string) error {
	const runs = 9
	var ours, plain []time.Duration
	for range runs {
		dir, err := os.MkdirTemp(filepath.Dir(input), "")
		if err != nil {
			return err
		}
		var m measure
		for i, cmd := range []*exec.Cmd{
			exec.CommandContext(ctx, hostd, "import", "cities", input, "--db", filepath.Join(dir, "hostd.db")),
			loadWithSQLite(ctx, input, filepath.Join(dir, "plain.db")),
		} {
			if err := m.command(i, cmd); err != nil {
				return err
			}
		}
		ours, plain = append(ours, m.took[0]), append(plain, m.took[1])
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
	}
	slices.Sort(ours)
	slices.Sort(plain)
	fmt.Printf("import %s, sqlite3 %s: %.2f times; the target is 2\n", brief(ours[runs/2]), brief(plain[runs/2]), float64(ours[runs/2])/float64(plain[runs/2]))
	return nil
}

// loadWithSQLite gives each line a key, in one transaction, and checks nothing.
func loadWithSQLite(ctx context.Context, input, database string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "sqlite3", "-bail", database,
		`PRAGMA journal_mode = WAL; CREATE TABLE docs(key TEXT PRIMARY KEY, value TEXT); CREATE TEMP TABLE lines(line)`,
		".mode ascii", `.separator "\037" "\n"`, ".import "+filepath.Base(input)+" lines",
		`INSERT INTO docs SELECT printf('%09d', rowid), line FROM lines`)
	cmd.Dir = filepath.Dir(input)
	return cmd
}
