package mixed

import (
	"database/sql"
	"os"
	"testing"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

func TestASQLOpMeansTheSameWhoeverLeads(t *testing.T) {
	const epoch = `datetime(0, 'unixepoch', 'localtime')`
	eachOrder(t, func(t *testing.T, g *hostdtest.Group, first, _ build) {
		db := g.Open(hostd.OneShot())
		must(db.SQL().Exec(`CREATE TABLE t(at, n)`))(t)
		var own string
		check(t, db.SQL().QueryRow(`SELECT `+epoch).Scan(&own))
		stores := func(route string) {
			op := hostd.SQL(`INSERT INTO t VALUES(`+epoch+`, :n) RETURNING *`, sql.Named("n", 7))
			receipt := must(db.Commit(t.Context(), []hostd.Op{op}))(t)
			var at string
			var n int
			check(t, must(hostd.SQLRows(receipt.Results[0]))(t)[0].Scan(&at, &n))
			same(t, "the time "+route, at, own)
			same(t, "the argument "+route, n, 7)
		}
		stores("alone")

		pid, kill := inZone(t, "ODD-1:23", func() (int, func()) { return first.spawn(t, g) })
		db = g.Open()
		same(t, "the leader", must(db.Status(t.Context()))(t).Leader.PID, pid)
		stores("beside a leader")
		kill()
		stores("after its death")
	})
}

// inZone gives a time zone to the process that spawn starts, and not to this one.
func inZone(t *testing.T, zone string, spawn func() (int, func())) (pid int, kill func()) {
	own, hasOwn := os.LookupEnv("TZ")
	t.Setenv("TZ", zone)
	pid, kill = spawn()
	if t.Setenv("TZ", own); !hasOwn {
		check(t, os.Unsetenv("TZ"))
	}
	return pid, kill
}

func TestTheReleaseWatchesTheDriversPool(t *testing.T) {
	g := hostdtest.New(t)
	next := released.join(t, g).watch()
	pool := must(sql.Open("hostd", g.Path))(t)
	defer pool.Close()
	must(pool.Exec(`CREATE TABLE t(n); INSERT INTO t VALUES(1)`))(t)
	next()
	same(t, "the table", next().Changes[0].Tables[0], "t")
}
