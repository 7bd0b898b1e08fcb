package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/hostd/hostd"
)

// The last release is built without this file, as it has no history.
func init() {
	for _, w := range []workload{{processes: 1}, {processes: 8}, {processes: 8, inFlight: 32}} {
		inFlight := strconv.Itoa(w.processes * max(w.inFlight, 1))
		historyMeasures = append(historyMeasures,
			measure{"history-new-" + inFlight, func(b *bench) { b.recording(w, true) }},
			measure{"history-full-" + inFlight, func(b *bench) { b.recording(w, false) }})
	}
	historyMeasures = append(historyMeasures, measure{"history-past", (*bench).past})
}

// recording either adds rows in key order to a new file, or overwrites random rows in one whose history is full, and so is pruned all the time.
func (b *bench) recording(w workload, newKeys bool) {
	const full = 8 << 20
	run := func(recorded string) load {
		d := database{Rows: ours.Rows, Path: filepath.Join(must(os.MkdirTemp(b.dir, "")), "history.db")}
		defer os.RemoveAll(filepath.Dir(d.Path))
		s, bounds := d.open(), hostd.Retention{}
		if !newKeys {
			bounds.Bytes = full
		}
		if recorded != "" {
			check(hostd.NewCollection[document](s.member, recorded).KeepHistory(context.Background(), bounds))
		}
		if !newKeys {
			s.overwrite(40_000, d.randomKey)
		}
		s.close()
		return b.load(job{Database: d, Task: taskPut, InFlight: w.inFlight, NewKeys: newKeys}, w.processes)
	}
	var runs [3][]load
	for range b.runs { // in turn, so that a drift of the machine meets all three
		for i, recorded := range []string{"", "docs", "other"} {
			runs[i] = append(runs[i], run(recorded))
		}
	}
	title := fmt.Sprintf("%s, %d × %d in flight", map[bool]string{true: "new rows", false: "overwrites"}[newKeys], w.processes, max(w.inFlight, 1))
	off, on, beside := medianOf(runs[0], rate), medianOf(runs[1], rate), medianOf(runs[2], rate)
	printRow(title+", with history", perSecond(off), perSecond(on), on/off, target{atLeast: 0.7})
	printRow(title+", beside another collection's history", perSecond(off), perSecond(beside), beside/off, target{})
}

// overwrite makes a commit of each put.
func (s *store) overwrite(count int, key func() string) {
	var last *hostd.Pending
	for range count {
		last = s.member.Send(context.Background(), []hostd.Op{hostd.Put("docs", key(), newDocument())})
	}
	must(last.Wait())
}

// past compares two histories of the same 1,000 rows, of which each has ten times the revisions in the second.
func (b *bench) past() {
	const rows, short, rounds = 1000, 9000, 200
	ctx := context.Background()
	var stores [2]*store
	lengths := [2]int{short, 10 * short} // the log has all of either
	for i, length := range lengths {
		d := database{Rows: rows, Path: filepath.Join(must(os.MkdirTemp(b.dir, "")), "past.db")}
		defer os.RemoveAll(filepath.Dir(d.Path))
		stores[i] = d.open()
		defer stores[i].close()
		check(stores[i].docs.KeepHistory(ctx, hostd.Retention{}))
		next := 0
		stores[i].overwrite(length, func() string { next++; return strconv.Itoa(next % rows) })
	}
	for _, step := range []struct {
		title string
		run   func(s *store, version int64)
	}{
		{"get at a random version", func(s *store, version int64) { must(s.docs.At(version).Get(ctx, s.randomKey())) }},
		{"undo of a random commit, forced", func(s *store, version int64) {
			must(s.member.Commit(ctx, []hostd.Op{{Kind: hostd.OpUndo, Versions: []int64{version}, Force: true}}))
		}},
	} {
		var times [2][]time.Duration
		for range b.runs * rounds {
			for i, s := range stores {
				version, start := int64(rows+1+rand.IntN(lengths[i]-rows)), time.Now()
				step.run(s, version)
				times[i] = append(times[i], time.Since(start))
			}
		}
		printTimes(step.title+", with ten times the history", median(times[0]), median(times[1]), target{atMost: 2})
	}
}
