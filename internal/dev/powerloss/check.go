package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/hostd/hostd"
)

// checkDirectory opens what a cut left, as a program would after the restart.
func checkDirectory(dir string, promises []promise, opener mode) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	backups, err := filepath.Glob(filepath.Join(dir, backupPrefix+"*"))
	if err != nil {
		return err
	}
	var commits []promise
	for _, p := range promises {
		if p.Way != byBackup {
			commits = append(commits, p)
		} else if !slices.Contains(backups, filepath.Join(dir, p.Tag)) {
			return fmt.Errorf("%s was acknowledged, and is lost", p.Tag)
		}
	}
	if err := checkDatabase(ctx, filepath.Join(dir, databaseName), commits, opener); err != nil {
		return err
	}
	for _, path := range backups { // one that is there is whole, acknowledged or not
		var copied []promise
		if i := slices.IndexFunc(promises, func(p promise) bool { return p.Tag == filepath.Base(path) }); i >= 0 {
			copied = slices.DeleteFunc(slices.Clone(commits), func(p promise) bool { return p.Version == 0 || p.Version > promises[i].Version })
		}
		if err := errors.Join(checkSound(ctx, path), checkDatabase(ctx, path, copied, oneShot)); err != nil {
			return fmt.Errorf("%s: %w", filepath.Base(path), err)
		}
	}
	return nil
}

func checkDatabase(ctx context.Context, path string, commits []promise, opener mode) error {
	db, err := hostd.Open(ctx, path, opener.options()...)
	if err != nil {
		return fmt.Errorf("the file does not open: %w", err)
	}
	if err = checkCommits(ctx, db, commits); err == nil {
		_, err = db.Commit(ctx, []hostd.Op{hostd.Incr("restarts", "all", "n", 1)})
	}
	if err == nil {
		err = checkSound(ctx, path)
	}
	return errors.Join(err, db.Close())
}

func checkSound(ctx context.Context, path string) error {
	findings, err := hostd.Diagnose(ctx, path)
	for _, f := range findings {
		if !f.OK {
			err = errors.Join(err, fmt.Errorf("%s: %s", f.Check, f.Detail))
		}
	}
	return err
}

// checkCommits wants each commit that is there to be whole, and each of those promised to be there.
func checkCommits(ctx context.Context, db *hostd.DB, commits []promise) error {
	found, err := readHalves(ctx, db)
	if err != nil {
		return err
	}
	for _, tag := range slices.Sorted(maps.Keys(found)) {
		if halves := found[tag]; len(halves) != 2 || halves[0] != halves[1] || halves[0].text != textOf(tag, len(halves[0].text)) {
			return fmt.Errorf("commit %s is not whole", tag)
		}
	}
	for _, p := range commits {
		halves := found[p.Tag]
		if halves == nil {
			return fmt.Errorf("%s %s was acknowledged, and is lost", p.Way, p.Tag)
		}
		if len(halves[0].text) != p.Size || halves[0].version != p.Version {
			return fmt.Errorf("%s %s was acknowledged with %d bytes as version %d, and has %d as version %d",
				p.Way, p.Tag, p.Size, p.Version, len(halves[0].text), halves[0].version)
		}
	}
	return nil
}

// storedHalf is one of the two rows of a commit. Rows of SQL have no version.
type storedHalf struct {
	text    string
	version int64
}

func readHalves(ctx context.Context, db *hostd.DB) (map[string][]storedHalf, error) {
	found := map[string][]storedHalf{}
	for row, err := range hostd.NewCollection[half](db, collection).Query(ctx, hostd.Query{}) {
		if err != nil {
			return nil, err
		}
		found[row.Value.Tag] = append(found[row.Value.Tag], storedHalf{row.Value.Text, row.Version})
	}
	if _, err := db.SQL().ExecContext(ctx, createTable); err != nil { // the cut may have come before it
		return nil, err
	}
	rows, err := db.SQL().QueryContext(ctx, `SELECT tag, text FROM halves`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var h half
		if err := rows.Scan(&h.Tag, &h.Text); err != nil {
			return nil, err
		}
		found[h.Tag] = append(found[h.Tag], storedHalf{text: h.Text})
	}
	return found, rows.Err()
}
