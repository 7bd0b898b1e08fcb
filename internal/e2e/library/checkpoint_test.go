package library

import (
	"context"
	"database/sql"
	"os"
	"testing"
	"time"

	"github.com/hostd/hostd/hostdtest"
)

// fillWAL writes enough for hostd to start a checkpoint, and too little for SQLite to.
func fillWAL(t *testing.T, pool *sql.DB) {
	must(pool.Exec(`CREATE TABLE IF NOT EXISTS t(v); DELETE FROM t; INSERT INTO t VALUES(randomblob(10e6))`))(t)
}

func TestAnApplicationsCheckpointIsWholeAlsoRightAfterALargeWrite(t *testing.T) {
	pool := must(sql.Open("hostd", hostdtest.New(t).Path))(t)
	defer pool.Close()
	for range 5 {
		fillWAL(t, pool)
		var busy, frames, copied int
		check(t, pool.QueryRow(`PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, &frames, &copied))
		wantJSON(t, []int{busy, frames, copied}, `[0,0,0]`)
	}
}

func TestAnApplicationsCheckpointWaitsForAReaderAsLongAsItsContextAllows(t *testing.T) {
	pool := must(sql.Open("hostd", hostdtest.New(t).Path+"?_busy_timeout=60000"))(t)
	defer pool.Close()
	must(pool.Exec(`CREATE TABLE t(v); INSERT INTO t VALUES(1), (2)`))(t)
	reading := must(pool.Query(`SELECT * FROM t`))(t)
	reading.Next()
	_, err := pool.ExecContext(within(t, 50*time.Millisecond), `PRAGMA wal_checkpoint(TRUNCATE)`)
	wantError(t, err, context.DeadlineExceeded)
	time.AfterFunc(20*time.Millisecond, func() { _ = reading.Close() })
	var busy, frames, copied int
	check(t, pool.QueryRow(`PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, &frames, &copied))
	wantJSON(t, []int{busy, frames, copied}, `[0,0,0]`)
}

func TestAConnectionThatTurnsCheckpointsOffStartsNone(t *testing.T) {
	g := hostdtest.New(t)
	db := g.Open()
	db.SQL().SetMaxOpenConns(1)
	must(db.SQL().Exec(`PRAGMA wal_autocheckpoint = 0`))(t)
	fillWAL(t, db.SQL())
	fillWAL(t, db.SQL())
	must(db.SQL().Exec(`PRAGMA optimize`))(t) // it would wait for a checkpoint
	if size := must(os.Stat(g.Path))(t).Size(); size > 1<<20 {
		t.Errorf("the main file has %d bytes", size)
	}
}
