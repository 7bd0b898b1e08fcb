package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/dev/torture/orders"
)

// witness is what a database says has happened. Reading it checks all that
// needs no word from the members.
type witness struct {
	// ids has the id of each commit, and views the results of the live queries after it.
	ids   []string
	views []orders.View
	// versions has the version of each write's tag, and entries the tags in the ledger.
	versions  map[int64]int64
	entries   map[int64]bool
	jobWrites map[orders.JobWrite]bool
	// queued has the count of attempts at each tag in the queue.
	queued map[int64]int

	registers map[string]int64
	count     int64 // the source's
	lastTerm  int64 // of a job's Put
	holders   map[int64]int
}

func readWitness(db *hostd.DB) (*witness, error) {
	w := &witness{
		versions: map[int64]int64{}, entries: map[int64]bool{}, jobWrites: map[orders.JobWrite]bool{},
		registers: map[string]int64{}, holders: map[int64]int{}, queued: map[int64]int{},
	}
	for _, read := range []func(*hostd.DB) error{w.readLog, w.readLedger, w.readJobs, w.readQueue} {
		if err := read(db); err != nil {
			return nil, err
		}
	}
	return w, nil
}

// has reports whether a write, a transaction or an enqueue was applied.
func (w *witness) has(tag int64) bool {
	return w.versions[tag] != 0 || w.entries[tag] || w.queued[tag] != 0
}

func (w *witness) readLog(db *hostd.DB) error {
	var view orders.View
	for commit, err := range db.Changes(context.Background(), 0) {
		if err != nil || commit.Reset {
			return errors.Join(errors.New("the log cannot be read whole"), err)
		}
		for _, change := range commit.Changes {
			if err := w.replay(commit.Version, change); err != nil {
				return fmt.Errorf("version %d: %w", commit.Version, err)
			}
			if slices.Contains(change.Tables, "ledger") && !slices.Contains(change.Tables, "sqlite_schema") {
				view.Entries++
			}
		}
		view.Top = w.top()
		w.ids, w.views = append(w.ids, commit.ID), append(w.views, view)
	}
	return nil
}

func (w *witness) replay(version int64, change hostd.Change) error {
	if change.Op != hostd.OpPut {
		return nil
	}
	var value struct {
		orders.Register
		orders.JobWrite
	}
	if err := json.Unmarshal(change.Value, &value); err != nil {
		return err
	}
	switch {
	case change.Collection == orders.Registers:
		if first, twice := w.versions[value.Tag]; twice {
			return fmt.Errorf("write %d was applied twice, first as version %d", value.Tag, first)
		}
		w.versions[value.Tag], w.registers[change.Key] = version, value.Tag
	case change.Collection == orders.Jobs:
		w.lastTerm = max(w.lastTerm, value.Term)
		return w.addJobWrite(value.JobWrite, w.lastTerm)
	case change.Key == orders.CountKey:
		if w.count++; value.Tag != w.count {
			return fmt.Errorf("the source counted %d after %d", value.Tag, w.count-1)
		}
	}
	return nil
}

// top works out orders.TopQuery without hostd.
func (w *witness) top() []int64 {
	odd := slices.DeleteFunc(slices.Sorted(maps.Values(w.registers)), func(tag int64) bool { return tag%2 == 0 })
	slices.Reverse(odd)
	return odd[:min(len(odd), orders.TopSize)]
}

// addJobWrite is given a term that the role had reached when the write applied.
func (w *witness) addJobWrite(write orders.JobWrite, reached int64) error {
	switch holder, known := w.holders[write.Term]; {
	case write.Term != reached:
		return fmt.Errorf("a deposed job wrote in term %d: %+v", reached, write)
	case known && holder != write.PID:
		return fmt.Errorf("pids %d and %d both held term %d of the job", holder, write.PID, write.Term)
	case w.jobWrites[write]:
		return fmt.Errorf("a job's write was applied twice: %+v", write)
	}
	w.holders[write.Term], w.jobWrites[write] = write.PID, true
	return nil
}

func (w *witness) readJobs(db *hostd.DB) error {
	return eachRow(db, `SELECT pid, seq, term, way, current FROM jobs`, func(row *sql.Rows) error {
		var write orders.JobWrite
		var current int64
		if err := row.Scan(&write.PID, &write.Seq, &write.Term, &write.Way, &current); err != nil {
			return err
		}
		return w.addJobWrite(write, current)
	})
}

// readLedger wants the transactions to have run whole, one after another, and each to have taken a version.
func (w *witness) readLedger(db *hostd.DB) error {
	var total, n int64
	if err := eachRow(db, `SELECT tag, place FROM ledger ORDER BY rowid`, func(row *sql.Rows) error {
		var tag, place int64
		if err := row.Scan(&tag, &place); err != nil {
			return err
		}
		if n++; place != n || w.entries[tag] {
			return fmt.Errorf("transaction %d is entry %d, and was applied twice or read a stale total, %d", tag, n, place-1)
		}
		w.entries[tag] = true
		return nil
	}); err != nil {
		return err
	}
	if err := db.SQL().QueryRow(`SELECT n FROM total`).Scan(&total); err != nil {
		return err
	}
	if logged := w.views[len(w.views)-1].Entries; total != n || logged != n {
		return fmt.Errorf("the ledger has %d entries, its total says %d, and the log %d", n, total, logged)
	}
	return nil
}

func eachRow(db *hostd.DB, query string, visit func(*sql.Rows) error) error {
	rows, err := db.SQL().Query(query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// checkSound wants doctor to find nothing but, where that is excused, the WAL of
// an earlier database that was set aside.
func checkSound(path string, excuseOldWAL bool) error {
	findings, err := hostd.Diagnose(context.Background(), path)
	for _, f := range findings {
		if excused := excuseOldWAL && strings.HasPrefix(f.Detail, path+"-wal-of-"); !f.OK && !excused {
			err = errors.Join(err, fmt.Errorf("%s: %s", f.Check, f.Detail))
		}
	}
	return err
}
