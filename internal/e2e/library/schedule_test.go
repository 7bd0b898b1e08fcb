package library

import (
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

const everySecond, everyYear = "* * * * * *", "0 0 1 1 *"

func TestEachTickMakesOneJobAmongSeveralMembers(t *testing.T) {
	eachMode(t, func(t *testing.T, g *hostdtest.Group, db *hostd.DB) {
		t.Parallel()
		ctx, q := t.Context(), queueOf(db)
		g.Spawn()
		g.Open(hostd.WithoutBus())
		check(t, q.Schedule(ctx, "s", everySecond, "tick", hostd.JobPriority(3), hostd.JobAttempts(2)))
		eventually(t, "three ticks have passed", func() bool { return len(listJobs(t, q, "", 0)) >= 3 })
		check(t, q.Unschedule(ctx, "s"))
		wantError(t, q.Unschedule(ctx, "s"), hostd.ErrNotFound)
		seen := map[int64]bool{}
		for _, job := range listJobs(t, q, "", 0) {
			if wantJSON(t, []int{job.Priority, job.Attempts}, "[3,2]"); seen[job.At.Unix()] {
				t.Errorf("there are two jobs for the second of %v", job.At)
			}
			seen[job.At.Unix()] = true
		}
	})
}

// missTicks leaves a schedule as if no member had been open for years.
func missTicks(t *testing.T, g *hostdtest.Group) {
	db := g.Open(hostd.OneShot())
	check(t, queueOf(db).Schedule(t.Context(), "s", everyYear, "tick"))
	check(t, db.Close())
	must(plain(t, g.Path).Exec(`UPDATE hostd_schedules SET next = 1`))(t)
}

func TestMissedTicksMakeOneJob(t *testing.T) {
	for name, options := range map[string][]hostd.Option{"standing": nil, "direct": {hostd.WithoutBus()}, "one-shot": {hostd.OneShot()}} {
		t.Run(name, func(t *testing.T) {
			g := hostdtest.New(t)
			missTicks(t, g)
			db := g.Open(options...)
			q := queueOf(db)
			check(t, q.Schedule(t.Context(), "s", everyYear, "tick")) // as at each start
			drain(t, q, succeed)
			wantEffects(t, db, "tick=1")
			if next := must(q.Schedules(t.Context()))(t)[0].Next; !next.After(time.Now()) || next.YearDay() != 1 {
				t.Errorf("the next tick is at %v", next)
			}
		})
	}
}

func TestAnIdleWorkerHearsOfATick(t *testing.T) {
	for name, options := range map[string][]hostd.Option{"standing": nil, "direct": {hostd.WithoutBus()}, "one-shot": {hostd.OneShot()}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			q, started := queueOf(hostdtest.New(t).Open(options...)), make(chan textJob, 1)
			startWork(t, q, holdJobs(started, nil))
			check(t, q.Schedule(t.Context(), "s", everySecond, "tick"))
			receive(t, started)
		})
	}
}

func TestBadSchedulesAreRefused(t *testing.T) {
	ctx, q := t.Context(), queueOf(hostdtest.New(t).Open())
	wantError(t, q.Schedule(ctx, "s", "61 * * * *", "a"), hostd.ErrInvalid, "bad cron line")
	wantError(t, q.Schedule(ctx, "", everyYear, "a"), hostd.ErrInvalid, "schedule name")
	wantError(t, q.Schedule(ctx, "s", everyYear, "a", hostd.JobKey("k")), hostd.ErrInvalid, "neither a key")
	wantJSON(t, must(q.Schedules(ctx))(t), "[]")
}
