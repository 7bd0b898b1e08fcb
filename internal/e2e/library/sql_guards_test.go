package library

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

func TestPragmasCannotShutOtherMembersOut(t *testing.T) {
	db := hostdtest.New(t).Open()
	pool := db.SQL()
	pool.SetMaxOpenConns(1)
	for _, pragma := range []string{`journal_mode = DELETE`, `main.JOURNAL_MODE('off')`, `locking_mode = Exclusive`} {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		_, err := pool.ExecContext(ctx, `PRAGMA `+pragma)
		cancel()
		wantError(t, err, hostd.ErrInvalid, "other processes")
	}
	must(pool.Exec(`PRAGMA journal_mode = Wal; PRAGMA locking_mode = NORMAL; PRAGMA busy_timeout = 60000`))(t)
	if got := scalar(t, pool, `PRAGMA busy_timeout`); got != "0" {
		t.Errorf("SQLite would wait for %s ms, whatever the context says", got)
	}
}

func TestADeadlineCenturiesAwayHasNotPassed(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		ctx, cancel := context.WithTimeout(t.Context(), math.MaxInt64)
		defer cancel()
		must(db.Commit(ctx, []hostd.Op{hostd.SQL(`CREATE TABLE notes(body)`), hostd.Put("todos", "a", struct{ Title string }{})}))(t)
	})
}

func TestATableCannotBeRenamedToOneOfHostdsNames(t *testing.T) {
	pool := hostdtest.New(t).Open().SQL()
	must(pool.Exec(`CREATE TABLE notes(body); ALTER TABLE notes RENAME body TO hostd_body`))(t)
	_, err := pool.Exec(`ALTER TABLE notes RENAME /* for ever */ to "Hostd_notes"`)
	wantError(t, err, hostd.ErrInvalid, "hostd's own")
	must(pool.Exec(`ALTER TABLE notes RENAME TO memos`))(t)
}
