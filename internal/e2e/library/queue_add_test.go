package library

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

func TestJobsRunByPriorityAndThenAsTheyWereAdded(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		ctx, q := t.Context(), queueOf(db)
		must(q.Add(ctx, "low", hostd.JobPriority(-1)))(t)
		must(q.Add(ctx, "first"))(t)
		must(q.Add(ctx, "second"))(t)
		must(q.Add(ctx, "high", hostd.JobPriority(7)))(t)
		must(hostd.NewQueue[string](db, "other").Add(ctx, "elsewhere"))(t)
		var order []string
		drain(t, q, func(_ context.Context, job textJob) ([]hostd.Op, error) {
			order = append(order, job.Value)
			return nil, nil
		})
		wantJSON(t, order, `["high","first","second","low"]`)
		wantJSON(t, must(q.Stats(ctx))(t), `{"queue":"q","ready":0,"delayed":0,"running":0,"done":4,"dead":0}`)
	})
}

func TestADelayedJobRunsOnceItIsDue(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		const delay = 50 * time.Millisecond
		ctx, q := t.Context(), queueOf(db)
		far := must(q.Add(ctx, "far", hostd.JobDelay(time.Hour), hostd.JobPriority(9)))(t)
		startWork(t, q, succeed)
		due := time.Now().Add(delay).Truncate(time.Millisecond)
		if near := wantFinished(t, q, must(q.Add(ctx, "near", hostd.JobDelay(delay)))(t), "near:done:1"); near.At.Before(due) {
			t.Errorf("it was done at %v, and due at %v", near.At, due)
		}
		wantJobs(t, listJobs(t, q, hostd.JobDelayed, 0), "far:delayed:0")
		check(t, q.Retry(ctx, far))
		wantFinished(t, q, far, "far:done:1")
	})
}

func TestAKeyKeepsOutDuplicatesWhileItsJobIsUnfinished(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		ctx, q, key := t.Context(), queueOf(db), hostd.JobKey("k")
		first := must(q.Add(ctx, "a", key))(t)
		wantJSON(t, must(q.Add(ctx, "while ready", key))(t) == first, "true")
		wantJSON(t, must(hostd.NewQueue[string](db, "other").Add(ctx, "elsewhere", key))(t) == first, "false")
		drain(t, q, func(ctx context.Context, _ textJob) ([]hostd.Op, error) {
			_, err := q.Add(ctx, "while running", key)
			return nil, err
		})
		second := must(q.Add(ctx, "b", key))(t)
		check(t, q.Cancel(ctx, second))
		must(q.Add(ctx, "c", key))(t)
		wantError(t, q.Retry(ctx, second), hostd.ErrConflict, "another with its key")
		wantJobs(t, listJobs(t, q, "", 0), "a:done:1 b:cancelled:0 c:ready:0")
	})
}

func TestEnqueueCommitsOrFailsWithItsData(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		ctx, q, insert := t.Context(), queueOf(db), hostd.Insert("c", "k", raw(`{}`))
		_, err := db.Commit(ctx, []hostd.Op{hostd.Enqueue("q", "with the tables"), insert, insert})
		wantError(t, err, hostd.ErrConflict)
		for range 2 {
			must(db.Commit(ctx, []hostd.Op{hostd.Enqueue("q", "kept"), insert}, hostd.WithID("once")))(t)
		}
		_, err = db.Commit(ctx, []hostd.Op{hostd.Enqueue("q", "refused"), insert})
		wantError(t, err, hostd.ErrConflict)
		wantJobs(t, listJobs(t, q, "", 0), "kept:ready:0")
	})
}

func TestAddTxCommitsOrRollsBackWithItsTransaction(t *testing.T) {
	eachMode(t, func(t *testing.T, g *hostdtest.Group, db *hostd.DB) {
		ctx, q, pool := t.Context(), queueOf(db), db.SQL()
		must(pool.Exec(`CREATE TABLE t(v)`))(t)
		startWork(t, queueOf(g.Open()), succeed)

		tx := must(pool.Begin())(t)
		must(tx.Exec(`INSERT INTO t VALUES('rolled back')`))(t)
		must(q.AddTx(ctx, tx, "rolled back"))(t)
		check(t, tx.Rollback())

		tx = must(pool.Begin())(t)
		must(tx.Exec(`SAVEPOINT s`))(t)
		must(q.AddTx(ctx, tx, "undone"))(t)
		must(tx.Exec(`ROLLBACK TO s`))(t)
		id := must(q.AddTx(ctx, tx, "kept"))(t)
		must(tx.Exec(`INSERT INTO t VALUES('kept')`))(t)
		check(t, tx.Commit())
		wantFinished(t, q, id, "kept:done:1")

		tx = must(pool.Begin())(t)
		id = must(q.AddTx(ctx, tx, "alone"))(t)
		check(t, tx.Commit())
		wantFinished(t, q, id, "alone:done:1")

		wantEffects(t, db, "alone=1 kept=1")
		wantJSON(t, scalar(t, pool, `SELECT group_concat(v) FROM t`), `"kept"`)
	})
}

func TestAddTxRefusesTheTransactionOfAnotherDatabaseOrDriver(t *testing.T) {
	g := hostdtest.New(t)
	q := queueOf(g.Open())
	tx := must(hostdtest.New(t).Open().SQL().Begin())(t)
	_, err := q.AddTx(t.Context(), tx, "a")
	check(t, tx.Rollback())
	wantError(t, err, hostd.ErrInvalid, "another database")

	tx = must(plain(t, g.Path).Begin())(t)
	_, err = q.AddTx(t.Context(), tx, "a")
	check(t, tx.Rollback())
	wantError(t, err, hostd.ErrFailed, "hostd's pool or driver")
}

func TestBadJobsAreRefused(t *testing.T) {
	db := hostdtest.New(t).Open()
	for words, op := range map[string]hostd.Op{
		"queue":    hostd.Enqueue("", "a"),
		"delayed":  hostd.Enqueue("q", "a", hostd.JobDelay(-time.Second)),
		"attempts": hostd.Enqueue("q", "a", hostd.JobAttempts(-1)),
		"1 MiB":    hostd.Enqueue("q", strings.Repeat("a", 1<<20)),
	} {
		_, err := db.Commit(t.Context(), []hostd.Op{op})
		wantError(t, err, hostd.ErrInvalid, words)
	}
}
