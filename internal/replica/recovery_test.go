package replica_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/adapter/postgres"
	"github.com/hostd/hostd/hostdtest"
	"github.com/hostd/hostd/internal/dev/pgtest"
)

func syncing(url string) hostdtest.SpawnOption { return hostdtest.Run("sync", url) }

// fill puts count rows of about size bytes on the server, in one transaction.
func fill(t testing.TB, server *pgtest.Database, from, count, size int) {
	server.Exec(t, `SELECT hostd.write('default', 'c', array_agg('row' || i), array_agg(('{"i":' || i || ',"pad":"' || repeat('x', $3) || '"}')::json))
		FROM generate_series($1::int, $1::int + $2::int - 1) i`, from, count, size)
}

func TestAnotherMemberTakesOverAndAllSeeTheSameStatus(t *testing.T) {
	server := pgtest.Parallel(t)
	m := synced(t, server.URL())
	m.awaitState(hostd.SyncClosed)
	first := m.group.Spawn(syncing(server.URL()))
	check(t, m.WaitLive(t.Context(), hostd.DefaultScope))
	second := m.group.Spawn(syncing(server.URL()))
	same(t, second.Status().Sync[0].State, hostd.SyncLive)
	first.Kill()
	check(t, m.WaitConfirmed(t.Context(), m.commit(put("up", `{}`)).Version))
	server.Exec(t, `SELECT hostd.put('default', 'c', 'down', '{}')`)
	m.group.WaitRow("c", "down")
	same(t, serverRows(t, server), m.rows())
	m.once(server.URL()) // answered by the other member
	same(t, owner(m.file()), second.PID)
	second.Kill()
	m.awaitState(hostd.SyncClosed)
}

func TestACompactedLogLeadsToASnapshotThatChangesOnlyWhatDiffers(t *testing.T) {
	server := pgtest.Parallel(t)
	m := synced(t, server.URL())
	m.commit(put("gone", `{}`), put("kept", `{}`), put("k", `{"n":1}`))
	m.once(server.URL())
	before := m.commit(hostd.Incr("c", "k", "n", 1)).Version
	server.Exec(t, `SELECT hostd.delete('default', 'c', 'gone'), hostd.put('default', 'c', 'k', '{"n":10}'); SELECT hostd.compact('default')`)
	m.once(server.URL())
	same(t, m.rows(), `k={"n":11} kept={}`)
	same(t, serverRows(t, server), m.rows())
	heard := collect(m.Changes(t.Context(), before))
	same(t, len(heard), 1)
	same(t, len(heard[0].Changes), 2)
}

func TestATamperedLocalRowIsPutRight(t *testing.T) {
	server := pgtest.Parallel(t)
	m := newMachine(t, hostd.WithSync(config(server.URL())))
	check(t, m.WaitConfirmed(t.Context(), m.commit(put("a", `{}`), put("b", `{}`)).Version))
	for _, tamper := range []string{
		`UPDATE hostd_rows SET value = '{"x":1}' WHERE key = 'a'`,
		`UPDATE hostd_rows SET value = 'junk'`,
		`DELETE FROM hostd_rows WHERE key = 'a'`,
		`INSERT INTO hostd_rows VALUES('c', 'extra', 1, NULL, '{}')`,
	} {
		must(m.file().Exec(tamper))
		check(t, m.SyncNow(t.Context(), hostd.DefaultScope))
		same(t, m.rows(), "a={} b={}")
	}
}

func TestATamperedServerStopsSyncUntilItIsRehashed(t *testing.T) {
	server := pgtest.Parallel(t)
	synced(t, server.URL())
	server.Exec(t, `SET hostd.writing = on; INSERT INTO hostd.rows VALUES ('default', 'c', 'k', '{ "a" : 1 }')`)
	m := newMachine(t)
	wantError(t, m.Sync(t.Context(), config(server.URL())), "hash")
	same(t, m.awaitState(hostd.SyncFailed).LastError.Code, "hash")
	server.Exec(t, "SELECT hostd.rehash('default')")
	m.once(server.URL())
	same(t, m.rows(), `k={"a":1}`)
}

func TestAKillInTheMiddleOfASnapshotShowsNoPartOfIt(t *testing.T) {
	server := pgtest.Parallel(t)
	m := synced(t, server.URL())
	before := m.commit(put("pending", `{}`)).Version
	fill(t, server, 0, 1200, 10_000)
	server.Exec(t, "SELECT hostd.compact('default')")
	proxy := server.Proxy(t)
	proxy.SilentAfter.Store(6 << 20)
	process := m.group.Spawn(syncing(proxy.URL))
	if status := m.await(func(s hostd.SyncStatus) bool { return s.Loaded > 0 }); status.Total != 1200 || status.State != hostd.SyncResyncing {
		t.Fatalf("%+v", status)
	}
	process.Kill()
	same(t, m.rows(), "pending={}")
	m.once(server.URL())
	if m.rows() != serverRows(t, server) || !strings.HasPrefix(m.rows(), "pending={} row0=") {
		t.Fatal("the machine and the server differ")
	}
	same(t, collect(m.Changes(t.Context(), before))[0].Reset, true) // too large for the log
}

func TestABacklogPastEachBoundStillArrives(t *testing.T) {
	server := pgtest.Parallel(t)
	tight := config(server.URL())
	tight.Page, tight.Live = hostd.SyncLimit{Count: 3, Bytes: 2000}, hostd.SyncLimit{Count: 1, Bytes: 200}
	m, other := newMachine(t, hostd.WithSync(tight)), synced(t, server.URL())
	for range 20 {
		other.commit(hostd.Incr("c", "k", "n", 1))
		m.commit(hostd.Incr("c", "k", "n", 1))
	}
	other.once(server.URL())
	fill(t, server, 0, 1, 500)
	fill(t, server, 1, 1, 5000)
	m.group.WaitRow("c", "row1")
	check(t, m.SyncNow(t.Context(), hostd.DefaultScope))
	same(t, m.rows(), serverRows(t, server))
	same(t, strings.Fields(m.rows())[0], `k={"n":40}`)
}

func TestWhatCannotBeAppliedIsKeptAsideAndSyncGoesOn(t *testing.T) {
	server := pgtest.Parallel(t)
	replayed := synced(t, server.URL())
	server.Exec(t, `SELECT hostd.put('default', 'c', 'twice', '{"a":1,"a":2}'), hostd.put('default', 'd', 'k', '{}'), hostd.put('default', 'c', 'fine', '{}')`)
	machines := []machine{replayed, newMachine(t)}
	for _, m := range machines {
		if status := m.once(server.URL()); status.KeptAside != 2 || status.Complete {
			t.Fatalf("%+v", status)
		}
		same(t, m.rows(), "fine={}")
		same(t, len(collect(m.KeptAside(t.Context(), ""))), 2)
	}
	server.Exec(t, `SELECT hostd.put('default', 'c', 'twice', '{"a":2}')`)
	wider := config(server.URL())
	wider.Collections = []string{"d"}
	for _, m := range machines {
		same(t, must(m.SyncOnce(t.Context(), wider)).Complete, true)
		same(t, m.rows(), `fine={} twice={"a":2}`)
		m.group.WaitRow("d", "k")
	}
}

func TestLosingWritePermissionPausesSendingUntilItIsBack(t *testing.T) {
	server := pgtest.Parallel(t)
	synced(t, server.URL())
	role := "app_" + server.Name
	server.Exec(t, fmt.Sprintf("CREATE ROLE %s LOGIN; GRANT USAGE ON SCHEMA hostd TO %[1]s; GRANT ALL ON ALL TABLES IN SCHEMA hostd TO %[1]s", role))
	m := newMachine(t, hostd.WithSync(config(server.URLAs(role))))
	check(t, m.WaitLive(t.Context(), hostd.DefaultScope))
	server.Exec(t, "REVOKE INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA hostd FROM "+role)
	unwanted, wanted := m.commit(put("unwanted", `{}`)), m.commit(put("up", `{}`))
	m.await(func(s hostd.SyncStatus) bool { return !s.Writable && s.Pending == 2 })
	wantError(t, m.SyncNow(t.Context(), hostd.DefaultScope), "read_only")
	must(m.DiscardOutbox(t.Context(), hostd.OutboxSelection{IDs: []string{unwanted.ID}}))
	server.Exec(t, `SELECT hostd.put('default', 'c', 'down', '{}')`)
	m.group.WaitRow("c", "down")
	server.Exec(t, "GRANT INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA hostd TO "+role)
	check(t, m.WaitConfirmed(t.Context(), wanted.Version))
	same(t, serverRows(t, server), "down={} up={}")
}

func TestASilentConnectionIsNoticedAndSyncResumes(t *testing.T) {
	server := pgtest.Parallel(t)
	proxy := server.Proxy(t)
	impatient := config(proxy.URL)
	impatient.Upstream = must(postgres.New(proxy.URL, postgres.WithSilence(time.Second)))
	m := newMachine(t, hostd.WithSync(impatient))
	check(t, m.WaitLive(t.Context(), hostd.DefaultScope))
	proxy.Set(pgtest.Silent)
	if why := m.awaitState(hostd.SyncReconnecting).LastError; !strings.Contains(why.Message, "silent") {
		t.Fatal(why)
	}
	version := m.commit(put("k", `{}`)).Version
	proxy.Set(pgtest.Up)
	check(t, m.WaitConfirmed(t.Context(), version))
}

func TestTheOutboxNeverGoesToAnotherUpstreamOrSchema(t *testing.T) {
	server := pgtest.Parallel(t)
	other := server.Sibling(t)
	synced(t, other.URL())
	m := synced(t, server.URL())
	version := m.commit(put("k", `{}`)).Version
	wantError(t, m.Sync(t.Context(), config(other.URL())), "other_upstream")
	server.Exec(t, "UPDATE hostd.upstream SET format = 2")
	wantError(t, m.Sync(t.Context(), config(server.URL())), "unsupported")
	m.awaitState(hostd.SyncUnsupported)
	wantError(t, m.WaitLive(t.Context(), hostd.DefaultScope), "unsupported")
	same(t, serverRows(t, server)+serverRows(t, other), "")

	check(t, m.Unbind(t.Context(), hostd.DefaultScope))
	wantError(t, m.WaitConfirmed(t.Context(), version), "discarded")
	m.once(other.URL())
	same(t, serverRows(t, other), "k={}")
}

func TestAUniqueIndexKeepsAsideOnlyWhatReallyClashes(t *testing.T) {
	server := pgtest.Parallel(t)
	m := synced(t, server.URL())
	m.commit(hostd.AddIndex("c", hostd.Index{Fields: "u", Unique: true}), put("a", `{"u":1}`), put("b", `{"u":2}`))
	m.once(server.URL())
	server.Exec(t, `SELECT hostd.put('default', 'c', 'a', '{"u":2}'), hostd.put('default', 'c', 'b', '{"u":1}')`)
	same(t, m.once(server.URL()).KeptAside, 0)
	server.Exec(t, `SELECT hostd.put('default', 'c', 'c', '{"u":1}')`)
	same(t, m.once(server.URL()).KeptAside, 1)
	same(t, m.rows(), `a={"u":2} b={"u":1}`)
	m.commit(hostd.Delete("c", "b"))
	same(t, m.once(server.URL()).KeptAside, 0)
	same(t, m.rows(), `a={"u":2} c={"u":1}`)
}

func TestADeposedOwnerThatThawsPutsNothingOldBack(t *testing.T) {
	server := pgtest.Parallel(t)
	m := synced(t, server.URL())
	frozen := m.group.Spawn(syncing(server.URL()))
	check(t, m.SyncNow(t.Context(), hostd.DefaultScope))
	// Holding the write lock makes sure that it is not stopped inside a transaction.
	conn := must(m.file().Conn(t.Context()))
	must(conn.ExecContext(t.Context(), "BEGIN IMMEDIATE"))
	server.Exec(t, `SELECT hostd.put('default', 'c', 'k', '{"n":1}')`)
	frozen.Stop()
	m.awaitState(hostd.SyncClosed)
	must(conn.ExecContext(t.Context(), "UPDATE hostd_terms SET term = term + 1, member = '' WHERE role = 'sync:default'; COMMIT")) // the lease is over
	check(t, conn.Close())
	version := m.commit(hostd.Incr("c", "k", "n", 1)).Version
	m.once(server.URL())
	frozen.Continue()
	check(t, m.SyncNow(t.Context(), hostd.DefaultScope))
	same(t, m.rows(), `k={"n":2}`)
	same(t, len(collect(m.Changes(t.Context(), version))), 1)
}

func TestALargeFirstSnapshotShowsEachValidRow(t *testing.T) {
	server := pgtest.Parallel(t)
	synced(t, server.URL())
	fill(t, server, 0, 900, 10_000)
	want := serverRows(t, server)
	for aside := range 2 {
		server.Exec(t, "SELECT hostd.compact('default')")
		m := newMachine(t)
		same(t, int(m.once(server.URL()).KeptAside), aside)
		same(t, m.rows() == want, true)
		same(t, collect(m.Changes(t.Context(), 0))[0].Reset, true)
		server.Exec(t, `SELECT hostd.put('default', 'c', 'twice', '{"a":1,"a":2}')`)
	}
}
