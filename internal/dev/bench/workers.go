package main

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"slices"
	"time"
)

type process struct {
	cmd *exec.Cmd
	in  io.WriteCloser
	out *json.Decoder
}

// workers are the processes of one run. With hostd, the first leads.
type workers []process

func (b *bench) spawn(jobs ...job) (w workers) {
	for i, j := range jobs {
		if i == 0 && !j.Database.Plain {
			j.Profile = b.profile
		}
		cmd := exec.Command(must(os.Executable()))
		if j.Database.Released {
			cmd = exec.Command(b.released)
		}
		cmd.Env, cmd.Stderr = append(os.Environ(), workerVariable+"="+string(must(json.Marshal(j)))), os.Stderr
		p := process{cmd, must(cmd.StdinPipe()), json.NewDecoder(must(cmd.StdoutPipe()))}
		check(cmd.Start())
		check(p.out.Decode(new(result)))
		w = append(w, p)
	}
	return w
}

const warmUp = time.Second

func after(lead, length time.Duration) schedule {
	start := time.Now().Add(lead).Round(0)
	return schedule{Start: start, End: start.Add(length)}
}

func (w workers) start(plan schedule) {
	for _, p := range w {
		check(json.NewEncoder(p.in).Encode(plan))
	}
}

func (w workers) results() []result {
	results := make([]result, len(w))
	for i, p := range w {
		check(p.out.Decode(&results[i]))
	}
	return results
}

func (w workers) stop() {
	for _, p := range slices.Backward(w) {
		check(p.in.Close())
		check(p.cmd.Wait())
	}
}

// run has the jobs work together for the benchmark's duration.
func (b *bench) run(jobs ...job) []result {
	w := b.spawn(jobs...)
	defer w.stop()
	w.start(after(warmUp, b.duration))
	return w.results()
}

// load is what a run of equal writers achieved.
type load struct {
	rate  float64
	worst time.Duration
	// share is the slowest process's count over the mean.
	share float64
}

func (b *bench) load(j job, processes int, others ...job) load {
	results := b.run(append(slices.Repeat([]job{j}, processes), others...)...)[:processes]
	var l load
	total, least := 0, results[0].Count
	for _, r := range results {
		total, least, l.worst = total+r.Count, min(least, r.Count), max(l.worst, r.Worst)
	}
	l.rate, l.share = float64(total)/b.duration.Seconds(), float64(least*processes)/float64(total)
	return l
}

func rate(l load) float64        { return l.rate }
func worst(l load) time.Duration { return l.worst }
func share(l load) float64       { return l.share }
