package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// appending is a load that adds new rows, in the order of their keys, to a new file.
type appending struct {
	name, title string
	task        string
	sql         bool
	workload
	// fast and slow are the targets on the two disks. It is not run on a disk that has none.
	fast, slow float64
	// overRelease, if set, is the target for the ratio to the last release, on the fast disk.
	overRelease float64
}

var appendings = []appending{
	{"put-1", "put, 1 process", taskPut, false, workload{processes: 1}, 0.8, 0.96, 0},
	{"put-2", "put, 2 processes", taskPut, false, workload{processes: 2}, 1, 1.7, 0},
	{"put-8", "put, 8 processes", taskPut, false, workload{processes: 8}, 1.6, 6, 1.2},
	{"put-32", "put, 32 processes", taskPut, false, workload{processes: 32}, 2, 18, 1.2},
	{"put-pipelined", "put, 8 processes, 32 in flight each", taskPut, false, workload{processes: 8, inFlight: 32}, 9, 90, 1.2},
	{"put-normal", "put, 8 processes, NORMAL", taskPut, false, workload{processes: 8, normal: true}, 0.6, 0, 0},
	{"statement-1", "one SQL statement, 1 process", taskPut, true, workload{processes: 1}, 0.75, 0, 0},
	{"statement-8", "one SQL statement, 8 processes", taskPut, true, workload{processes: 8}, 1, 4, 0},
	{"tx-1", "SQL read then write, 1 process", taskCount, true, workload{processes: 1}, 0.8, 0, 0},
	{"tx-8", "SQL read then write, 8 processes", taskCount, true, workload{processes: 8}, 1, 4, 0},
	{"tx-normal", "SQL read then write, 8 processes, NORMAL", taskCount, true, workload{processes: 8, normal: true}, 0.6, 0, 0},
}

// appendMeasures are those of one disk.
func appendMeasures(slow bool) (all []measure) {
	for _, a := range appendings {
		if slow && a.slow != 0 {
			a.overRelease = 0
			all = append(all, measure{"slow-" + a.name, func(b *bench) { b.append(a, a.slow) }})
		} else if !slow {
			all = append(all, measure{"new-" + a.name, func(b *bench) { b.append(a, a.fast) }})
		}
	}
	return all
}

func (b *bench) append(a appending, atLeast float64) {
	run := func(d database, inFlight int) load {
		d.Normal, d.Path = a.normal, filepath.Join(must(os.MkdirTemp(b.dir, "")), "new.db")
		defer os.RemoveAll(filepath.Dir(d.Path))
		d.create()
		return b.load(job{Database: d, Task: a.task, InFlight: inFlight, NewKeys: true}, a.processes)
	}
	var bases, released, runs []load
	for range b.runs { // in turn, so that a drift of the machine meets all three
		bases = append(bases, run(database{Plain: true}, 0))
		if b.released != "" {
			released = append(released, run(database{Tables: a.sql, Released: true}, a.inFlight))
		}
		runs = append(runs, run(database{Tables: a.sql}, a.inFlight))
	}
	base, own := medianOf(bases, rate), medianOf(runs, rate)
	cells := slices.Concat([]string{a.title, perSecond(base), fmt.Sprintf("%.3g", medianOf(released, rate)/base)},
		target{atLeast: atLeast}.cells(own/base))
	gain, wait := "", ""
	if a.overRelease != 0 && released != nil {
		ratio := own / medianOf(released, rate)
		gain = fmt.Sprintf("%.3g: %s", ratio, verdict(ratio >= a.overRelease))
	}
	if a.processes > 1 {
		baseWait, ownWait := medianOf(bases, worst), medianOf(runs, worst)
		wait = fmt.Sprintf("%s against %s: %s", span(ownWait), span(baseWait), verdict(ownWait < baseWait/10))
	}
	printCells(append(cells, gain, wait)...)
	if !b.slow && !a.normal && a.processes >= 8 {
		b.bars = append(b.bars, bar{a.title, base, own})
	}
}
