package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hostd/hostd"
)

var (
	ours  = database{Rows: 10_000}
	plain = database{Rows: 10_000, Plain: true}
)

var measures = []measure{
	{"full-1", func(b *bench) { b.throughput("1 process", workload{processes: 1}, 0.7) }},
	{"full-8", func(b *bench) { b.throughput("8 processes", workload{processes: 8}, 1.5) }},
	{"full-32", func(b *bench) { b.throughput("32 processes", workload{processes: 32}, 1.8) }},
	{"full-pipelined", func(b *bench) {
		b.throughput("8 processes, 32 in flight each", workload{processes: 8, inFlight: 32}, 8)
	}},
	{"latency", (*bench).watchLatency},
	{"rest", (*bench).atRest},
	{"watchers", (*bench).watchers},
	{"failover", (*bench).failover},
	{"frozen", (*bench).frozen},
	{"read", func(b *bench) { b.pointRead("point read", ours, 1.2) }},
	{"one-shot", (*bench).oneShot},
	{"members", func(b *bench) { b.scale("100 members, against hostd with 32", 32, 100, ours) }},
	{"large", func(b *bench) { b.scale("100,000 rows, against hostd with 10,000", 8, 8, database{Rows: 100_000}) }},
	{"memory", (*bench).memory},
	{"sql-read", func(b *bench) { b.pointRead("SQL: point read", database{Rows: plain.Rows, Tables: true}, 1.1) }},
	{"sql-live", (*bench).outsideWrite},
	{"normal", func(b *bench) {
		b.throughput("NORMAL: 1 process", workload{processes: 1, normal: true}, 0)
		b.throughput("NORMAL: 8 processes", workload{processes: 8, normal: true}, 0)
		b.throughput("NORMAL: 8 processes, 32 in flight each", workload{processes: 8, inFlight: 32, normal: true}, 0)
	}},
}

type workload struct {
	processes, inFlight int
	normal              bool
}

// throughput gives plain SQLite one request in flight a process, as more would only queue in it.
func (b *bench) throughput(name string, w workload, atLeast float64) {
	base, own := plain, ours
	base.Normal, own.Normal = w.normal, w.normal
	base, own = b.prepare(base), b.prepare(own)
	bases, runs := inTurn(b,
		func() load { return b.load(job{Database: base, Task: taskPut}, w.processes) },
		func() load {
			return b.load(job{Database: own, Task: taskPut, InFlight: w.inFlight}, w.processes)
		})
	baseRate, ownRate := medianOf(bases, rate), medianOf(runs, rate)
	printRow(name, perSecond(baseRate), perSecond(ownRate), ownRate/baseRate, target{atLeast: atLeast})
	if w.processes > 1 && w.inFlight == 0 {
		wait, fair := target{atMost: 0.05}, target{atLeast: 0.5}
		if w.normal {
			wait, fair = target{}, target{}
		}
		printTimes(name+": worst wait", medianOf(bases, worst), medianOf(runs, worst), wait)
		least := medianOf(runs, share)
		printRow(name+": slowest one's share of the mean", fmt.Sprintf("%.2f", medianOf(bases, share)), fmt.Sprintf("%.2f", least), least, fair)
	}
}

// watchLatency cannot see the moment of COMMIT from outside, so it gives a bound
// on either side. The writer's call returns just after hostd has broadcast, which
// flatters hostd. Taking plain SQLite's call off both counts against hostd all
// that it does before COMMIT.
func (b *bench) watchLatency() {
	run := func(d database) func() []result {
		d = b.prepare(d)
		return func() []result { return b.run(job{Database: d, Task: taskTrickle}, job{Database: d, Task: taskWatch}) }
	}
	bases, runs := inTurn(b, run(plain), run(ours))
	call := func(r []result) time.Duration { return r[0].Median }
	heard := func(r []result) time.Duration { return r[1].Median }
	const name = "from COMMIT to a watcher, against polling each 1 ms"
	base := medianOf(bases, heard) - medianOf(bases, call)
	printTimes(name+": lower bound", base, medianOf(runs, heard)-medianOf(runs, call), target{atMost: 0.5})
	printTimes(name+": upper bound", base, medianOf(runs, heard)-medianOf(bases, call), target{atMost: 0.5})
}

func (b *bench) atRest() {
	const length = 5 * time.Second
	percent := func(d database) float64 {
		d = b.prepare(d)
		c := b.spawn(job{Database: d, Task: taskStay}, job{Database: d, Task: taskWatch})
		defer c.stop()
		c.start(after(500*time.Millisecond, length))
		return 100 * c.results()[1].CPU.Seconds() / length.Seconds()
	}
	base, own := percent(plain), percent(ours)
	printRow("that watcher's share of a core at rest (one run)", fmt.Sprintf("%.2f%%", base), fmt.Sprintf("%.2f%%", own), own/base, target{})
}

func (b *bench) watchers() {
	d := b.prepare(ours)
	writer := job{Database: d, Task: taskPut}
	without, with := inTurn(b,
		func() load { return b.load(writer, 8) },
		func() load { return b.load(writer, 8, slices.Repeat([]job{{Database: d, Task: taskWatch}}, 8)...) })
	printAgainstSelf("8 writers with 8 watchers, against hostd with none", medianOf(without, rate), medianOf(with, rate), 0.5)
}

func printAgainstSelf(name string, base, rate, atLeast float64) {
	printRow(name, "", fmt.Sprintf("%s against %s", perSecond(rate), perSecond(base)), rate/base, target{atLeast: atLeast})
}

func (b *bench) scale(name string, few, many int, d database) {
	small, d := b.prepare(ours), b.prepare(d)
	bases, runs := inTurn(b,
		func() load { return b.load(job{Database: small, Task: taskPut}, few) },
		func() load { return b.load(job{Database: d, Task: taskPut}, many) })
	printAgainstSelf(name, medianOf(bases, rate), medianOf(runs, rate), 0.7)
}

func (b *bench) failover() {
	var normal, stalls []time.Duration
	for range 4 * b.runs {
		c := b.spawn(slices.Repeat([]job{{Database: b.prepare(ours), Task: taskPut}}, 8)...)
		plan := after(50*time.Millisecond, 500*time.Millisecond)
		plan.Kill = plan.Start.Add(300 * time.Millisecond)
		c.start(plan)
		time.Sleep(time.Until(plan.Kill))
		check(c[0].cmd.Process.Kill())
		for _, r := range c[1:].results() {
			normal, stalls = append(normal, r.Before), append(stalls, r.Stall)
		}
		_ = c[0].cmd.Wait() // killed
		c[1:].stop()
	}
	printRow("stall when the leader of 8 is killed, against a normal commit", "",
		span(median(stalls))+" against "+span(median(normal)), float64(median(stalls))/float64(median(normal)), target{atMost: 10})
}

func (b *bench) pointRead(name string, d database, atMost float64) {
	mean := func(d database) func() time.Duration {
		d = b.prepare(d)
		return func() time.Duration {
			return b.duration / time.Duration(b.run(job{Database: d, Task: taskRead})[0].Count)
		}
	}
	bases, runs := inTurn(b, mean(plain), mean(d))
	printTimes(name, median(bases), median(runs), target{atMost: atMost})
}

func (b *bench) oneShot() {
	base, own := b.prepare(plain), b.prepare(ours)
	var bases, runs []time.Duration
	timed := func(name string, args ...string) time.Duration {
		start := time.Now()
		check(exec.Command(name, args...).Run())
		return time.Since(start)
	}
	for range 40 * b.runs {
		key, doc := own.randomKey(), string(must(json.Marshal(newDocument())))
		bases = append(bases, timed("sqlite3", base.Path,
			fmt.Sprintf(`PRAGMA synchronous = FULL; INSERT INTO docs VALUES('%s', '%s') ON CONFLICT DO UPDATE SET value = excluded.value`, key, doc)))
		runs = append(runs, timed(b.hostd, "put", "docs", key, doc, "--db", own.Path))
	}
	printTimes("one-shot `hostd put`, against `sqlite3`", median(bases), median(runs), target{atMost: 2.5})
}

// memory has a leader commit for eight others, and looks at it each quarter of a million.
func (b *bench) memory() {
	const commits, limit = 1_000_000, 64.0
	d, ctx := b.prepare(ours), context.Background()
	leader := b.spawn(job{Database: d, Task: taskStay})
	defer leader.stop()
	observer := must(hostd.Open(ctx, d.Path, hostd.ReadOnly()))
	defer observer.Close()
	megabytes := func(path string) float64 { return float64(must(os.Stat(path)).Size()) / 1e6 }
	var resident, files []string
	var peak, wal float64
	for first, quarter := must(observer.Version(ctx)), int64(1); quarter <= 4; quarter++ {
		for must(observer.Version(ctx)) < first+quarter*commits/4 {
			b.load(job{Database: d, Task: taskPut, InFlight: 32}, 8)
		}
		kilobytes := must(exec.Command("ps", "-o", "rss=", "-p", strconv.Itoa(leader[0].cmd.Process.Pid)).Output())
		now := must(strconv.ParseFloat(strings.TrimSpace(string(kilobytes)), 64)) * 1024 / 1e6
		resident, files = append(resident, fmt.Sprintf("%.0f", now)), append(files, fmt.Sprintf("%.0f", megabytes(d.Path)))
		peak, wal = max(peak, now), max(wal, megabytes(d.Path+"-wal"))
	}
	fmt.Printf("| leader's memory after each quarter of a million commits | | %s MB; file %s MB; WAL %.0f MB | | < 64 MB | %s |\n",
		strings.Join(resident, ", "), strings.Join(files, ", "), wal, verdict(peak < limit))
}
