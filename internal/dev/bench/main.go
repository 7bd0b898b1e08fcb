// Command bench measures hostd against plain SQLite, each as real processes and
// in turn, and prints a Markdown table of medians. scripts/bench runs it.
package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"time"
)

// bench is one invocation: its options, its databases and what it has found.
type bench struct {
	runs     int
	duration time.Duration
	dir      string
	hostd    string // the command's binary
	profile  string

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
	only := flag.String("only", "", "a regular expression for the measures to run")
	chart := flag.String("chart", "", "write a chart of throughput to this SVG file")
	flag.Parse()

	fmt.Println("| measure | plain SQLite | hostd | ratio | target | met |\n|---|---|---|---|---|---|")
	for _, m := range measures {
		if regexp.MustCompile(*only).MatchString(m.name) {
			m.run(b)
		}
	}
	if *chart != "" {
		check(os.WriteFile(*chart, drawChart(b.bars), 0o644))
	}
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

func printRow(name, base, ours string, ratio float64, t target) {
	bound, met := "", ""
	if t.atLeast != 0 {
		bound, met = fmt.Sprint("≥ ", t.atLeast), verdict(ratio >= t.atLeast)
	} else if t.atMost != 0 {
		bound, met = fmt.Sprint("≤ ", t.atMost), verdict(ratio <= t.atMost)
	}
	fmt.Printf("| %s | %s | %s | %.3g | %s | %s |\n", name, base, ours, ratio, bound, met)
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
