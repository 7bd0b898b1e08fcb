package library

import (
	"database/sql"
	"os"
	"testing"

	"github.com/hostd/hostd/hostdtest"
)

// fillWAL writes enough for hostd to start a checkpoint, and too little for SQLite to.
func fillWAL(t *testing.T, pool *sql.DB) {
	must(pool.Exec(`CREATE TABLE IF NOT EXISTS t(v); DELETE FROM t; INSERT INTO t VALUES(randomblob(10e6))`))(t)
}

func TestAnApplicationsCheckpointIsWholeAlsoRightAfterALargeWrite(t *testing.T) {
	pool := hostdtest.New(t).Open().SQL()
	for range 5 {
		fillWAL(t, pool)
		var busy, frames, copied int
		check(t, pool.QueryRow(`PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, &frames, &copied))
		wantJSON(t, []int{busy, frames, copied}, `[0,0,0]`)
	}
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
