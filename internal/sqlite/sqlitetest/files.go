package sqlitetest

import (
	"os"

	"github.com/hostd/hostd/internal/sqlite"
)

// exists reports whether there is a file at the rig's path with a suffix.
func (r *rig) exists(suffix string) bool {
	_, err := os.Stat(r.path + suffix)
	return err == nil
}

func exclusive(r *rig) {
	r.check(os.Link(r.path, r.path+"-link"))
	_, err := r.driver.Open(r.path+"-link", sqlite.Options{Mode: sqlite.Exclusive})
	r.fails(err, sqlite.Busy)
	r.equal("a WAL beside the link", r.exists("-link-wal"), false)

	r.check(r.conn.Close())
	r.open(r.path, sqlite.Exclusive)
	r.equal("a -shm", r.exists("-shm"), false)
	_, err = r.driver.Open(r.path, sqlite.Options{Mode: sqlite.QueryOnly})
	r.fails(err, sqlite.Busy)
}

func untouched(r *rig) {
	r.exec(`PRAGMA wal_checkpoint; INSERT INTO t VALUES(1)`)
	r.check(r.conn.SkipClosingCheckpoint())
	r.check(r.conn.Close())
	rows := func(mode sqlite.Mode, want int64) {
		reader := r.open(r.path, mode)
		reader.selects(`SELECT count(*) FROM t`, want)
		r.check(reader.conn.Close())
	}
	rows(sqlite.NoCheckpoint, 1)
	rows(sqlite.Guest, 1)
	r.check(os.Remove(r.path + "-shm"))
	rows(sqlite.WithoutShm, 1)
	rows(sqlite.WithoutWAL, 0)
	r.equal("a -shm", r.exists("-shm"), false)
}

// othersWAL has the reader meet a WAL that was made just after it looked. As it
// takes no lock, it would pass for the last connection, which deletes the WAL.
func othersWAL(r *rig) {
	r.exec(`PRAGMA wal_checkpoint(TRUNCATE)`)
	reader := r.open(r.path, sqlite.WithoutShm)
	reader.selects(`SELECT count(*) FROM t`, int64(0))
	r.check(reader.conn.Close())
	r.equal("the -wal", r.exists("-wal"), true)
}
