package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hostd/hostd"
)

// computedIndexes are one of each kind.
var computedIndexes = []string{"lower(name)", "each(areas)", "words(name)", "name collate 'sv'"}

// reportBuilds adds each kind of index to a million rows by the command, while this process commits to the collection.
func reportBuilds(ctx context.Context, command, cities, dir string) error {
	input, path := filepath.Join(dir, "million.jsonl"), filepath.Join(dir, "million.db")
	rows, err := repeat(cities, input, 6, withAreas)
	if err == nil {
		err = exec.CommandContext(ctx, command, "import", "cities", input, "--db", path).Run()
	}
	if err != nil {
		return err
	}
	fmt.Printf("\n| index on %d rows | build | longest wait of a writer, < 250 ms |\n|---|---|---|\n", rows)
	for _, fields := range append([]string{"name"}, computedIndexes...) {
		took, waited, err := buildBesideWriter(ctx, exec.CommandContext(ctx, command, "index", "add", "cities", fields, "--db", path), path)
		if err != nil {
			return fmt.Errorf("%s: %w", fields, err)
		}
		fmt.Printf("| `%s` | %s | %s |\n", fields, brief(took), brief(waited))
	}
	return nil
}

func buildBesideWriter(ctx context.Context, build *exec.Cmd, path string) (took, longestWait time.Duration, err error) {
	db, err := hostd.Open(ctx, path, hostd.OneShot())
	if err != nil {
		return 0, 0, err
	}
	defer db.Close()
	start, built := time.Now(), make(chan error, 1)
	go func() { built <- build.Run() }()
	for {
		select {
		case failure := <-built:
			return time.Since(start), longestWait, cmp.Or(failure, err)
		case <-time.After(5 * time.Millisecond):
		}
		began := time.Now()
		_, failure := db.Commit(ctx, []hostd.Op{hostd.Incr("cities", "visitor", "visits", 1)})
		longestWait, err = max(longestWait, time.Since(began)), cmp.Or(err, failure)
	}
}

// inTurn returns the median times of two pieces of work.
func inTurn(rounds int, work func(which int) error) (medians [2]time.Duration, err error) {
	var samples [2][]time.Duration
	for i := 0; i < 2*rounds && err == nil; i++ {
		start := time.Now()
		err = work(i % 2)
		samples[i%2] = append(samples[i%2], time.Since(start))
	}
	for which := 0; which < 2 && err == nil; which++ {
		medians[which] = slices.Sorted(slices.Values(samples[which]))[rounds/2]
	}
	return medians, err
}

// withNativeIndexes copies a database, and gives the copy its indexes as the first release made them.
func withNativeIndexes(ctx context.Context, db *hostd.DB) (*hostd.DB, error) {
	path := db.Path() + "-native.db"
	indexes, err := db.Indexes(ctx)
	if err == nil {
		_, err = db.Backup(ctx, path)
	}
	if err != nil {
		return nil, err
	}
	script := []string{"DELETE FROM hostd_keyed"}
	for _, index := range indexes {
		op := hostd.AddIndex("cities", index)
		definition, _ := op.Index() // it exists
		script = append(script, definition.CreateSQL("cities")...)
		script = append(script, fmt.Sprintf("INSERT INTO hostd_indexes VALUES('%s', 'cities', '%s')", index.ID, op.Value))
	}
	if out, err := exec.CommandContext(ctx, "sqlite3", "-bail", path, strings.Join(script, ";")).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("sqlite3: %w: %s", err, out)
	}
	return hostd.Open(ctx, path)
}

// reportBesideNative compares queries through the two kinds of index on plain fields.
func reportBesideNative(ctx context.Context, path string) error {
	db, err := hostd.Open(ctx, path)
	if err != nil {
		return err
	}
	defer db.Close()
	native, err := withNativeIndexes(ctx, db)
	if err != nil {
		return err
	}
	defer native.Close()
	both := []*cities{hostd.NewCollection[json.RawMessage](native, "cities"), hostd.NewCollection[json.RawMessage](db, "cities")}
	fmt.Print("\n| query | SQLite's own index | keyed index | ratio |\n|---|---|---|---|\n")
	for _, q := range []hostd.Query{
		{Where: "name = 'Oslo'"},
		{OrderBy: "name desc", Limit: new(top)},
		{Where: "name >= 'Oslo'", OrderBy: "name", Limit: new(top)},
		{Where: "country = 'DE'"},
		{Where: "name like 'Sa%'", OrderBy: "name"},
	} {
		took, err := inTurn(50, func(which int) error { _, err := both[which].Page(ctx, q); return err })
		if err != nil {
			return err
		}
		fmt.Printf("| where %q, order %q, limited %t | %s | %s | %.2f |\n", q.Where, q.OrderBy, q.Limit != nil, brief(took[0]), brief(took[1]), float64(took[1])/float64(took[0]))
	}
	return nil
}

// reportOthersIndexes compares writes to a collection with no index, in a file with none and in one with a hundred on others.
func reportOthersIndexes(ctx context.Context, dir string) error {
	var dbs [2]*hostd.DB
	for which := range dbs {
		db, err := hostd.Open(ctx, filepath.Join(dir, fmt.Sprint("others", which, ".db")), hostd.WithSettings(hostd.Settings{Durability: hostd.Normal}))
		if err != nil {
			return err
		}
		defer db.Close()
		for i := 0; i < 100*which && err == nil; i++ {
			_, err = db.Commit(ctx, []hostd.Op{hostd.AddIndex(fmt.Sprint("c", i), hostd.Index{Fields: "n"})})
		}
		if dbs[which] = db; err != nil {
			return err
		}
	}
	fmt.Println()
	for _, puts := range []int{1, 1000} {
		next := 0
		took, err := inTurn(200, func(which int) error {
			ops := make([]hostd.Op, puts)
			for i := range ops {
				next++
				ops[i] = hostd.Put("other", fmt.Sprintf("%09d", next), json.RawMessage(`{"n":1}`))
			}
			_, err := dbs[which].Commit(ctx, ops)
			return err
		})
		if err != nil {
			return err
		}
		fmt.Printf("a commit of %d puts at NORMAL: %v, and beside 100 indexes on other collections %v\n", puts, took[0], took[1])
	}
	return nil
}
