package main

import (
	"context"
	"encoding/json"
	"io"
	"math/rand/v2"
	"os"
	"runtime/pprof"
	"sync"
	"time"
)

const workerVariable = "HOSTD_BENCH_WORKER"

// The tasks of a worker.
const (
	taskPut     = "put"
	taskTrickle = "trickle" // a put every few milliseconds
	taskRead    = "read"
	taskCount   = "count"
	taskWatch   = "watch" // for plain SQLite, poll data_version each millisecond
	taskStay    = "stay"
)

type job struct {
	Database database
	Task     string
	InFlight int
	NewKeys  bool // else they are random among the rows
	Profile  string
}

// schedule starts a run, of which only the time from Start to End counts: before
// that, WALs and heaps grow to their size. Kill is when the leader is killed, if it is.
type schedule struct{ Start, End, Kill time.Time }

type result struct {
	Count         int
	Median, Worst time.Duration
	// Before is the median before the kill, and Stall the longest wait that the kill fell into.
	Before, Stall time.Duration
	CPU           time.Duration
}

// work opens its database, says so, follows a schedule, reports, and stays until its input ends.
func work(text string) {
	var j job
	check(json.Unmarshal([]byte(text), &j))
	s := j.Database.open()
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	check(out.Encode(result{}))
	var plan schedule
	if in.Decode(&plan) == nil {
		if j.Profile != "" {
			check(pprof.StartCPUProfile(must(os.Create(j.Profile))))
		}
		r := j.run(s, plan)
		pprof.StopCPUProfile()
		check(out.Encode(r))
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	s.close()
}

func (j job) run(s *store, plan schedule) result {
	switch j.Task {
	case taskWatch:
		return watch(s, plan)
	case taskStay:
		return result{}
	}
	step := map[string]func(string){
		taskPut: s.put, taskCount: s.count,
		taskTrickle: func(string) { s.put("0") },
		taskRead:    func(key string) { s.read(key) },
	}[j.Task]
	nextKey := s.randomKey
	if j.NewKeys {
		nextKey = newKeys()
	}
	var mu sync.Mutex // guards r, all and beforeKill
	var r result
	var all, beforeKill []time.Duration
	note := func(start, end time.Time) {
		mu.Lock()
		defer mu.Unlock()
		took := end.Sub(start)
		all, r.Worst = append(all, took), max(r.Worst, took)
		if end.Before(plan.End) {
			r.Count++
		}
		if end.Before(plan.Kill) {
			beforeKill = append(beforeKill, took)
		} else if start.Before(plan.Kill.Add(20 * time.Millisecond)) {
			r.Stall = max(r.Stall, took)
		}
	}
	var loops sync.WaitGroup
	for range max(j.InFlight, 1) {
		loops.Go(func() {
			for start := time.Now(); start.Before(plan.End); start = time.Now() {
				step(nextKey())
				end := time.Now()
				if end.After(plan.Start) {
					note(start, end)
				}
				if j.Task == taskTrickle {
					time.Sleep(3*time.Millisecond + rand.N(2*time.Millisecond))
				}
			}
		})
	}
	loops.Wait()
	r.Median, r.Before = median(all), median(beforeKill)
	return r
}

// watch times each document from its stamp, which its writer made just before its call.
func watch(s *store, plan schedule) (r result) {
	ctx, cancel := context.WithDeadline(context.Background(), plan.End)
	defer cancel()
	var delays []time.Duration
	heard := func(doc document) { delays = append(delays, time.Since(time.Unix(0, doc.Stamp))) }
	var started time.Duration
	var once sync.WaitGroup
	once.Go(func() { time.Sleep(time.Until(plan.Start)); started = cpuTime() })
	if s.Plain {
		poll(ctx, s, heard)
	} else {
		for commit, err := range s.member.Watch(ctx) {
			if ctx.Err() != nil {
				break
			}
			check(err)
			var doc document
			check(json.Unmarshal(commit.Changes[0].Value, &doc))
			heard(doc)
		}
	}
	once.Wait()
	return result{CPU: cpuTime() - started, Count: len(delays), Median: median(delays)}
}

func poll(ctx context.Context, s *store, heard func(document)) {
	s.pool.SetMaxOpenConns(1) // data_version belongs to a connection
	ask := must(s.pool.Prepare(`PRAGMA data_version`))
	var seen, now int64
	check(ask.QueryRow().Scan(&seen))
	for tick := time.Tick(time.Millisecond); ctx.Err() == nil; <-tick {
		if check(ask.QueryRow().Scan(&now)); now != seen {
			seen = now
			heard(s.read("0"))
		}
	}
}
