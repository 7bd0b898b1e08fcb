package sqlitetest

import "github.com/hostd/hostd/internal/sqlite"

func counters(r *rig) {
	r.exec(`INSERT INTO t VALUES(1), (2); INSERT INTO t VALUES(3), (4), (5)`)
	r.equal("the counters", r.conn.Counters(), sqlite.Counters{Changes: 3, Total: 5, Rowid: 5})
	r.conn.SetLastRowid(9)
	r.check(r.conn.CreateCounter("changes", func() int64 { return r.conn.Counters().Total }))
	r.selects(`SELECT last_insert_rowid(), changes()`, int64(9), int64(5))
}

func foreignKeys(r *rig) {
	r.exec(`CREATE TABLE child(v REFERENCES t(v) DEFERRABLE INITIALLY DEFERRED); BEGIN; INSERT INTO child VALUES(1)`)
	r.equal("a key that is not enforced may break", r.conn.MayBreakDeferredKeys(), false)
	r.check(r.conn.EnforceForeignKeys(true))
	r.exec(`INSERT INTO child VALUES(2)`)
	r.equal("an orphan may break", r.conn.MayBreakDeferredKeys(), true)
	r.fails(r.try(`COMMIT`), sqlite.Constraint)
	r.exec(`INSERT INTO t VALUES(2)`)
	r.equal("a repaired key may break", r.conn.MayBreakDeferredKeys(), false)
	r.exec(`COMMIT`)
}
