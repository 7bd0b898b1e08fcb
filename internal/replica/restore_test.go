package replica_test

import (
	"fmt"
	"testing"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
	"github.com/hostd/hostd/internal/dev/pgtest"
)

var allBlocked = hostd.OutboxSelection{Blocked: true}

func TestWhatARestoredServerHasLostIsKeptUntilTheUserDecides(t *testing.T) {
	for _, since := range []int{0, 1, 2} { // its log ends before, at and after the cursor
		for _, again := range []bool{true, false} {
			t.Run(fmt.Sprint(since, again), func(t *testing.T) {
				server := pgtest.Parallel(t)
				m := synced(t, server.URL())
				m.commit(put("changed", `{"n":1}`), put("deleted", `{}`), put("same", `{}`))
				m.once(server.URL())
				restore := server.Dump(t)
				m.commit(hostd.Incr("c", "changed", "n", 1), hostd.Delete("c", "deleted"), put("lost", `{}`))
				m.once(server.URL())
				m.commit(put("pending", `{}`))
				m.commit(hostd.Incr("c", "changed", "n", 10))
				restore()
				others := ""
				for range since {
					server.Exec(t, `SELECT hostd.put('default', 'c', 'z', '{}')`)
					others = " z={}"
				}
				m.once(server.URL())
				kept := `changed={"n":12} lost={} pending={} same={}` + others
				same(t, m.rows(), kept)
				same(t, m.outbox(), "restored restored restored depends")
				same(t, serverRows(t, server), `changed={"n":1} deleted={} pending={} same={}`+others)
				if again {
					must(m.RetryOutbox(t.Context(), allBlocked))
				} else {
					var lost hostd.OutboxSelection
					for _, entry := range collect(m.Outbox(t.Context(), ""))[:3] {
						lost.IDs = append(lost.IDs, entry.ID)
					}
					must(m.DiscardOutbox(t.Context(), lost))
					kept = `changed={"n":11} deleted={} pending={} same={}` + others
				}
				m.once(server.URL())
				same(t, m.outbox()+m.rows(), kept)
				same(t, serverRows(t, server), kept)
			})
		}
	}
}

func TestOneMachineSendsTheLostRowsForAllAndSparesNewerOnes(t *testing.T) {
	server := pgtest.Parallel(t)
	a := synced(t, server.URL())
	restore := server.Dump(t)
	a.commit(put("lost", `{}`), put("rewritten", `{"by":"a"}`))
	a.once(server.URL())
	b := synced(t, server.URL())
	restore()
	server.Exec(t, `SELECT hostd.put('default', 'c', 'rewritten', '{"by":"server"}')`)
	for _, m := range []machine{a, b} {
		m.once(server.URL())
		same(t, m.outbox(), "restored restored")
	}
	must(a.RetryOutbox(t.Context(), allBlocked))
	a.once(server.URL())
	same(t, a.outbox(), "version")
	same(t, serverRows(t, server), `lost={} rewritten={"by":"server"}`)
	b.once(server.URL())
	same(t, b.outbox(), "restored")
	must(a.ForceOutbox(t.Context(), allBlocked))
	a.once(server.URL())
	b.once(server.URL())
	same(t, b.outbox()+b.rows(), `lost={} rewritten={"by":"a"}`)
}

func TestARestoreIsNoticedThoughTheLogHasGoneOnAndWasCompacted(t *testing.T) {
	server := pgtest.Parallel(t)
	m := synced(t, server.URL())
	restore := server.Dump(t)
	m.commit(put("lost", `{}`))
	m.once(server.URL())
	restore()
	for range 3 {
		server.Exec(t, `SELECT hostd.put('default', 'c', 'new', '{}'); SELECT hostd.compact('default')`)
	}
	m.once(server.URL())
	same(t, m.outbox()+" "+m.rows(), "restored lost={} new={}")
	must(m.RetryOutbox(t.Context(), allBlocked))
	m.once(server.URL())

	for range 2 { // and compaction alone is no restore
		server.Exec(t, `SELECT hostd.delete('default', 'c', 'lost'); SELECT hostd.compact('default')`)
	}
	m.once(server.URL())
	same(t, m.outbox()+m.rows(), "new={}")
}

func TestARestoreIsNoticedThoughOthersHaveOverwrittenEachLostRow(t *testing.T) {
	server := pgtest.Parallel(t)
	m := synced(t, server.URL())
	restore := server.Dump(t)
	m.commit(hostd.Incr("c", "k", "n", 100))
	m.once(server.URL())
	restore()
	for n := range 2 {
		server.Exec(t, `SELECT hostd.put('default', 'c', 'k', json_build_object('n', $1::int))`, n)
	}
	m.once(server.URL())
	same(t, m.outbox()+" "+m.rows(), `restored k={"n":100}`)
}

func TestLostRowsKeepTheirSchemaVersionBesideAnOlderBlockedWrite(t *testing.T) {
	server, a, b := atVersion1(t)
	b.commit(put("older", `{"text":"jam"}`))
	a.upgrade()
	a.once(server.URL())
	b.once(server.URL())
	b.upgrade()
	restore := server.Dump(t)
	b.commit(put("lost", `{"title":"tea"}`))
	b.once(server.URL())
	restore()
	b.once(server.URL())
	must(b.RetryOutbox(t.Context(), allBlocked))
	b.once(server.URL())
	same(t, b.outbox()+" "+serverRows(t, server), `schema k={"title":"milk"} lost={"title":"tea"}`)
}

func receipts(t *testing.T, server *pgtest.Database) string {
	return server.Strings(t, "SELECT count(*)::text FROM hostd.receipts")[0]
}

func TestReceiptsGoOnceTheirMachineHasAcknowledgedThemAndNoSooner(t *testing.T) {
	server := pgtest.Parallel(t)
	away, busy := synced(t, server.URL()), synced(t, server.URL())
	away.commit(hostd.Incr("c", "k", "n", 1))
	proxy := server.Proxy(t)
	proxy.LoseReplies.Store(1)
	proxy.DownAfterLoss.Store(true)
	syncer := away.group.Spawn(syncing(proxy.URL))
	away.awaitState(hostd.SyncReconnecting)
	syncer.Kill()
	same(t, away.outbox(), "pending")

	busy.queue(600, func(int) hostd.Op { return hostd.Incr("c", "k", "n", 1) })
	busy.once(server.URL())
	same(t, receipts(t, server), "1")
	server.Exec(t, "SELECT hostd.compact('default')")
	away.once(server.URL())
	same(t, away.outbox()+away.rows(), `k={"n":601}`)
	same(t, receipts(t, server), "0")
}

func TestABackupOfAMachineSendsNothingTwiceThoughItsReceiptsAreGone(t *testing.T) {
	for _, compacted := range []bool{false, true} {
		t.Run(fmt.Sprint(compacted), func(t *testing.T) {
			server := pgtest.Parallel(t)
			m := synced(t, server.URL())
			m.commit(hostd.Incr("c", "k", "n", 1))
			g := hostdtest.New(t)
			must(m.Backup(t.Context(), g.Path))
			m.once(server.URL())
			same(t, receipts(t, server), "0")
			backup, want := machine{g.Open(), t, g}, ""
			if compacted {
				server.Exec(t, "SELECT hostd.compact('default')")
				want = "maybe_applied"
			}
			backup.once(server.URL())
			same(t, backup.outbox(), want)
			same(t, serverRows(t, server), `k={"n":1}`)
			if !compacted {
				return
			}
			// From now on it is a machine of its own.
			must(backup.DiscardOutbox(t.Context(), allBlocked))
			backup.commit(hostd.Incr("c", "k", "n", 10))
			m.commit(hostd.Incr("c", "k", "n", 100))
			m.once(server.URL())
			server.Exec(t, "SELECT hostd.compact('default')")
			backup.once(server.URL())
			same(t, backup.outbox()+backup.rows(), `k={"n":111}`)
		})
	}
}
