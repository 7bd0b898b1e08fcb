package library

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

// busyQueue returns a database with a schedule and a job in each state.
func busyQueue(t *testing.T) *hostd.DB {
	ctx, db := t.Context(), hostdtest.New(t).Open()
	q, started := queueOf(db), make(chan textJob, 1)
	must(q.Add(ctx, "a"))(t)
	drain(t, q, succeed)
	must(q.Add(ctx, "b", hostd.JobAttempts(1), hostd.JobKey("k")))(t)
	drain(t, q, func(context.Context, textJob) ([]hostd.Op, error) { return nil, errors.New("no luck") })
	must(q.Add(ctx, "c"))(t)
	startWork(t, q, holdJobs(started, nil), hostd.WorkLease(shortLease))
	receive(t, started)
	must(q.Add(ctx, "d", hostd.JobKey("k")))(t)
	must(q.Add(ctx, "e", hostd.JobDelay(time.Hour)))(t)
	check(t, q.Cancel(ctx, must(q.Add(ctx, "f"))(t)))
	check(t, q.Schedule(ctx, "s", everyYear, "tick"))
	return db
}

func TestABackupKeepsJobsAndFreesThoseThatWereRunning(t *testing.T) {
	g := hostdtest.New(t)
	must(busyQueue(t).Backup(t.Context(), g.Path))(t)
	q := queueOf(g.Open())
	wantJSON(t, len(must(q.Schedules(t.Context()))(t)), "1")
	startWork(t, q, succeed)
	wantFinished(t, q, 3, "c:done:2")
	wantFinished(t, q, 4, "d:done:1")
	wantJobs(t, listJobs(t, q, "", 0), "a:done:1 b:dead:1 c:done:2 d:done:1 e:delayed:0 f:cancelled:0")
}

func TestADumpKeepsSchedulesAndTheJobsThatMayYetRun(t *testing.T) {
	dump := must(shell(t, busyQueue(t).Path(), ".dump").Output())(t)
	script := must(hostd.ReadSQLScript(bytes.NewReader(dump)))(t)
	defer script.Close()
	db := hostdtest.New(t).Open()
	must(db.RunSQLScript(t.Context(), script, hostd.SQLScriptOptions{}))(t)
	jobs := listJobs(t, queueOf(db), "", 0)
	wantJobs(t, jobs, "b:dead:1 c:ready:0 d:ready:0 e:delayed:0")
	wantJSON(t, []string{jobs[0].Error, jobs[0].Key, jobs[2].Key}, `["no luck","k","k"]`)
	wantJSON(t, must(queueOf(db).Schedules(t.Context()))(t)[0].Value, `"tick"`)
}
