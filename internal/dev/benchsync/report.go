package main

import (
	"fmt"
	"runtime"
	"strings"
	"time"
)

// report is all that a run has found.
type report struct {
	plan                  plan
	server                string
	full, tenth, oneScope figures
}

func (r report) markdown() string {
	var out strings.Builder
	fmt.Fprintf(&out, "| | %v | %v | %v |\n|---|--:|--:|--:|\n", r.full.size, r.tenth.size, r.oneScope.size)
	ofAll := func(name string, cell func(figures) string) {
		fmt.Fprintf(&out, "| %s | %s | %s | %s |\n", name, cell(r.full), cell(r.tenth), cell(r.oneScope))
	}
	ofTwo := func(name string, cell func(figures) string) {
		fmt.Fprintf(&out, "| %s | %s | %s | |\n", name, cell(r.full), cell(r.tenth))
	}
	throughputs := func(how string, of func(figures) throughput) {
		ofAll("commits a second confirmed, "+how, func(f figures) string { return fmt.Sprintf("%.0f", of(f).perSecond) })
		ofAll("submits waiting for a lock meanwhile, mean", func(f figures) string { return fmt.Sprintf("%.1f", of(f).queued) })
	}
	throughputs("one at a time on each machine", func(f figures) throughput { return f.single })
	throughputs(fmt.Sprintf("%d at a time on each machine", r.plan.burst), func(f figures) throughput { return f.bulk })
	ofTwo("commits a second offered for the delay", func(f figures) string { return fmt.Sprintf("%.4g", r.plan.rate*float64(f.machines)) })
	ofTwo("delay to another machine, median", func(f figures) string { return inMilliseconds(f.delay.median) })
	ofTwo("delay to another machine, 99th percentile", func(f figures) string { return inMilliseconds(f.delay.p99) })
	ofTwo("samples of the delay", func(f figures) string { return fmt.Sprint(f.delay.samples) })
	ofTwo("outage of the server", func(f figures) string { return inSeconds(f.recovery.outage) })
	ofTwo("commits made during it", func(f figures) string { return fmt.Sprint(f.recovery.backlog) })
	ofTwo("time from its end until all have caught up", func(f figures) string { return inSeconds(f.recovery.catchUp) })
	fmt.Fprintf(&out, "\n%s, over a Unix socket. It and all machines share %d cores.\n", r.server, runtime.NumCPU())
	out.WriteString("Each commit adds a row of about 200 bytes. At the end, every machine had the server's rows of its scope.\n")
	return out.String()
}

func inMilliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", 1000*d.Seconds()) }

func inSeconds(d time.Duration) string { return fmt.Sprintf("%.1f s", d.Seconds()) }
