package sqlitetest

import (
	"os"
	"time"

	"github.com/hostd/hostd/internal/sqlite"
)

// insertRows adds rows of about a kilobyte to t.
const insertRows = `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM n WHERE i < ?) INSERT INTO t SELECT hex(randomblob(500)) FROM n`

// afterCrash opens what a crash would leave now, so that SQLite checks each frame of the WAL.
// The rig's connection has lost its locks afterwards.
func (r *rig) afterCrash() *rig {
	path := r.TempDir() + "/copy.db"
	for _, suffix := range []string{"", "-wal"} {
		data, err := os.ReadFile(r.path + suffix)
		r.check(err)
		r.check(os.WriteFile(path+suffix, data, 0o600))
	}
	return r.open(path, sqlite.ReadWrite)
}

// runCommit also has a cache so small that pages go to the WAL early, and are then written again.
func runCommit(r *rig) {
	r.exec(`PRAGMA wal_autocheckpoint = 0`)
	commit, total := r.prepare(`COMMIT`), int64(0)
	for _, settings := range []string{
		`PRAGMA synchronous = NORMAL`, `PRAGMA cache_size = 10`, `PRAGMA synchronous = FULL`,
		`PRAGMA wal_checkpoint(RESTART); PRAGMA journal_size_limit = 0`,
	} {
		r.exec(settings)
		for _, rows := range []int64{0, 1, 10, 300} {
			r.exec(`BEGIN IMMEDIATE`)
			if rows > 0 {
				r.exec(insertRows, rows)
				r.exec(`UPDATE t SET v = hex(randomblob(500)) WHERE rowid > ?`, total)
			}
			r.check(r.conn.RunCommit(commit))
			total += rows
			r.Log(settings, rows)
			r.afterCrash().selects(`SELECT count(*), (SELECT * FROM pragma_integrity_check) FROM t`, total, "ok")
		}
	}
}

func failedCommit(r *rig) {
	r.exec(`PRAGMA foreign_keys = ON; CREATE TABLE child(v REFERENCES t(v) DEFERRABLE INITIALLY DEFERRED)`)
	commit := r.prepare(`COMMIT`)
	r.exec(`BEGIN; INSERT INTO child VALUES(1)`)
	r.fails(r.conn.RunCommit(commit), sqlite.Constraint)
	r.exec(`ROLLBACK; BEGIN; INSERT INTO t VALUES(2)`)
	r.check(r.conn.RunCommit(commit))
	r.afterCrash().selects(`SELECT v FROM t UNION ALL SELECT v FROM child`, int64(2))
}

func dataVersion(r *rig) {
	other, last := r.open(r.path, sqlite.ReadWrite), r.conn.DataVersion()
	changed := func(after string, want bool) {
		r.Helper()
		now := r.conn.DataVersion()
		r.equal("a change after "+after, now != last, want)
		last = now
	}
	r.selects(`SELECT count(*) FROM t`, int64(0))
	changed("a read", false)
	r.exec(`INSERT INTO t VALUES(1)`)
	changed("its own commit", true)
	other.exec(`INSERT INTO t VALUES(2)`)
	r.selects(`SELECT count(*) FROM t`, int64(2))
	changed("a read of another's commit", true)
}

func walState(r *rig) {
	other, before := r.open(r.path, sqlite.ReadWrite), r.conn.WAL()
	r.exec(`BEGIN IMMEDIATE; COMMIT`)
	r.equal("the state after a commit of nothing", r.conn.WAL(), before)
	other.exec(insertRows, int64(20))
	after := r.conn.WAL()
	r.equal("the commits", after.Commits, before.Commits+1)
	r.selects(`PRAGMA wal_checkpoint`, int64(0), after.Frames, after.Frames)
	r.equal("the state after a checkpoint", r.conn.WAL(), sqlite.WALState{Commits: after.Commits, Frames: after.Frames})
	other.exec(`PRAGMA wal_checkpoint(TRUNCATE)`)
	r.equal("the frames of an emptied WAL", r.conn.WAL().Frames, int64(0))
}

// checkpointing has a checkpoint wait for a reader.
func checkpointing(r *rig) {
	other, onlooker := r.open(r.path, sqlite.ReadWrite), r.open(r.path, sqlite.ReadWrite)
	other.exec(`PRAGMA busy_timeout = 60000; INSERT INTO t VALUES(1)`)
	r.exec(`BEGIN; SELECT * FROM t`)
	onlooker.selects(`SELECT * FROM t`, int64(1))
	r.equal("a checkpoint before it began", onlooker.conn.Checkpointing(), false)
	ended := make(chan error, 1)
	go func() { ended <- other.try(`PRAGMA wal_checkpoint(TRUNCATE)`) }()
	for !onlooker.conn.Checkpointing() {
		select {
		case err := <-ended: // it met the onlooker's try, and gave up
			r.check(err)
			go func() { ended <- other.try(`PRAGMA wal_checkpoint(TRUNCATE)`) }()
		case <-time.After(time.Millisecond):
		}
	}
	r.exec(`ROLLBACK`)
	r.check(<-ended)
	r.exec(`INSERT INTO t VALUES(2)`)
	recovered := r.afterCrash()
	recovered.selects(`SELECT count(*) FROM t`, int64(2))
	r.equal("a checkpoint after a recovery", recovered.conn.Checkpointing(), false)
}
