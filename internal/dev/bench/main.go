// Command bench measures hostd against plain SQLite and the last release, each as
// real processes and in turn, and prints Markdown tables of medians. scripts/bench runs it.
package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
)

// bench is one invocation: its options, its databases and what it has found.
type bench struct {
	runs     int
	duration time.Duration
	dir      string
	hostd    string // the command's binary
	released string // this program, built with the last release
	profile  string
	slow     bool

	made map[string]bool
	bars []bar
}

func main() {
	if text := os.Getenv(workerVariable); text != "" {
		work(text)
		return
	}
	b := &bench{made: map[string]bool{}}
	flag.IntVar(&b.runs, "runs", 5, "runs of each measure; the median is reported")
	flag.DurationVar(&b.duration, "duration", 2*time.Second, "the length of a run")
	flag.StringVar(&b.dir, "dir", "", "a directory for the databases, on the disk to be measured")
	flag.StringVar(&b.hostd, "hostd", "hostd", "the command's binary")
	flag.StringVar(&b.profile, "profile", "", "write the leader's CPU profile to this file")
	flag.StringVar(&b.released, "released", "", "this program, built with the last release")
	flag.BoolVar(&b.slow, "slow", false, "run the measures for scripts/slow-disk, and no others")
	only := flag.String("only", "", "a regular expression for the measures to run")
	chart := flag.String("chart", "", "write a chart of throughput to this SVG file")
	flag.Parse()

	chosen := regexp.MustCompile(*only)
	b.table(chosen, appendMeasures(b.slow), "load", "plain SQLite", "last release", "hostd", "target", "met", "over the release, ≥ 1.2", "worst wait, < 0.1")
	if b.slow {
		return
	}
	b.table(chosen, measures, "measure", "plain SQLite", "hostd", "ratio", "target", "met")
	b.table(chosen, historyMeasures, "measure", "base", "measured", "ratio", "target", "met")
	if *chart != "" {
		check(os.WriteFile(*chart, drawChart(b.bars), 0o644))
	}
}

// measure prints one or more rows of a table.
type measure struct {
	name string
	run  func(*bench)
}

// historyMeasures compare hostd with itself.
var historyMeasures []measure

func (b *bench) table(chosen *regexp.Regexp, measures []measure, columns ...string) {
	measures = slices.DeleteFunc(slices.Clone(measures), func(m measure) bool { return !chosen.MatchString(m.name) })
	if len(measures) == 0 {
		return
	}
	printCells(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
	for _, m := range measures {
		m.run(b)
	}
	fmt.Println()
}

// check ends the benchmark: a figure from a run with errors would mean nothing.
// Workers end with their standard input.
func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func median[T float64 | time.Duration](values []T) T {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// inTurn runs the two alternately, so that a drift of the machine meets both.
func inTurn[T any](b *bench, base, ours func() T) (bases, ourRuns []T) {
	for range b.runs {
		bases, ourRuns = append(bases, base()), append(ourRuns, ours())
	}
	return bases, ourRuns
}

func medianOf[T any, V float64 | time.Duration](runs []T, figure func(T) V) V {
	var values []V
	for _, run := range runs {
		values = append(values, figure(run))
	}
	return median(values)
}

// target is a bound on a ratio. The zero value is none.
type target struct{ atLeast, atMost float64 }

// cells are a ratio, its bound, and whether that is met.
func (t target) cells(ratio float64) []string {
	bound, met := "", ""
	if t.atLeast != 0 {
		bound, met = fmt.Sprint("≥ ", t.atLeast), verdict(ratio >= t.atLeast)
	} else if t.atMost != 0 {
		bound, met = fmt.Sprint("≤ ", t.atMost), verdict(ratio <= t.atMost)
	}
	return []string{fmt.Sprintf("%.3g", ratio), bound, met}
}

func printCells(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func printRow(name, base, ours string, ratio float64, t target) {
	printCells(append([]string{name, base, ours}, t.cells(ratio)...)...)
}

func verdict(met bool) string {
	if met {
		return "yes"
	}
	return "**no**"
}

func perSecond(rate float64) string { return fmt.Sprintf("%.0f/s", rate) }

func span(d time.Duration) string {
	if d < time.Millisecond {
		return fmt.Sprintf("%.1f µs", float64(d)/1e3)
	}
	return fmt.Sprintf("%.1f ms", float64(d)/1e6)
}

func printTimes(name string, base, ours time.Duration, t target) {
	printRow(name, span(base), span(ours), float64(ours)/float64(base), t)
}
