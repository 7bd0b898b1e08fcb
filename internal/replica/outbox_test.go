package replica_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/dev/pgtest"
)

func TestOfflineOpsAreReplayedSoBothMachinesWritesSurvive(t *testing.T) {
	server := pgtest.Parallel(t)
	a, b := synced(t, server.URL()), synced(t, server.URL())
	const odd = `{"nul":"a\u0000b","big":9223372036854775807,"html":"<&>\u003c` + "\u2028" + `","f":1.50}`
	a.commit(hostd.Incr("c", "k", "n", 2), hostd.Patch("c", "k", raw(`{"a":1}`)), put("odd", odd))
	follower := b.group.Spawn()
	must(follower.Commit(t.Context(), hostd.Incr("c", "k", "n", 3), hostd.Patch("c", "k", raw(`{"b":1}`))))
	b.commit(hostd.Put("local", "k", raw(`{}`)))
	same(t, b.rows(), `k={"n":3,"b":1}`)
	same(t, b.outbox(), "pending")
	for _, m := range []machine{a, b, a} {
		if status := m.once(server.URL()); !status.Complete || status.Pending != 0 || status.LastSent.IsZero() {
			t.Fatalf("%+v", status)
		}
	}
	want := `k={"n":5,"a":1,"b":1} odd=` + odd
	same(t, a.rows(), want)
	same(t, b.rows(), want)
	same(t, serverRows(t, server), want)
	same(t, len(server.Strings(t, "SELECT key FROM hostd.rows")), 2)
}

func TestRowsFromBeforeTheBindingGoUpAndBlockOnlyWhereTheyDiffer(t *testing.T) {
	server := pgtest.Parallel(t)
	a, b := newMachine(t), newMachine(t)
	a.commit(put("same", `{"x":1,"y":2}`), put("other", `{"by":"a"}`))
	b.commit(put("same", `{"y":2,"x":1}`), put("other", `{"by":"b"}`), put("own", `{"nul":"\u0000"}`))
	a.once(server.URL())
	same(t, b.once(server.URL()).Blocked, 1)
	same(t, b.rows(), `other={"by":"b"} own={"nul":"\u0000"} same={"x":1,"y":2}`)
	same(t, serverRows(t, server), `other={"by":"a"} own={"nul":"\u0000"} same={"x":1,"y":2}`)
}

// conflicted returns a machine whose first write is rejected, with a second
// that builds on it and a third that does not.
func conflicted(t *testing.T) (server *pgtest.Database, m machine, first hostd.Receipt) {
	server = pgtest.Parallel(t)
	m = synced(t, server.URL())
	guarded := put("k", `{"by":"machine"}`)
	guarded.IfVersion = new(m.commit(put("k", `{}`)).Version)
	m.once(server.URL())
	first = m.commit(guarded, put("with", `{}`))
	m.commit(hostd.Incr("c", "k", "n", 1))
	m.commit(put("free", `{}`))
	server.Exec(t, `SELECT hostd.put('default', 'c', 'k', '{"by": "server"}')`)
	m.once(server.URL())
	same(t, m.outbox(), "version depends")
	same(t, m.rows(), `free={} k={"by":"machine","n":1} with={}`)
	same(t, serverRows(t, server), `free={} k={"by":"server"}`)
	wantError(t, m.WaitConfirmed(t.Context(), first.Version), "version")
	return server, m, first
}

func TestDiscardingRollsBackTellsWatchersAndFreesWhatBuiltOnIt(t *testing.T) {
	server, m, first := conflicted(t)
	before := m.commit(hostd.Incr("c", "k", "n", 1)).Version
	same(t, m.outbox(), "version depends depends")
	same(t, must(m.DiscardOutbox(t.Context(), hostd.OutboxSelection{IDs: []string{first.ID}})), 1)
	heard := collect(m.Changes(t.Context(), before))
	same(t, len(heard), 1)
	same(t, fmt.Sprintf("%s %s", heard[0].Changes[0].Value, heard[0].Changes[1].Op), `{"by":"server","n":2} delete`)
	wantError(t, m.WaitConfirmed(t.Context(), first.Version), "discarded")
	same(t, m.outbox(), "pending pending")
	m.once(server.URL())
	same(t, serverRows(t, server), `free={} k={"by":"server","n":2}`)
	same(t, m.rows(), serverRows(t, server))
}

func TestRetryKeepsThePreconditionAndForceDropsIt(t *testing.T) {
	server, m, first := conflicted(t)
	_, err := m.RetryOutbox(t.Context(), hostd.OutboxSelection{IDs: []string{collect(m.Outbox(t.Context(), ""))[1].ID}})
	wantError(t, err, "depends")
	_, err = m.RetryOutbox(t.Context(), hostd.OutboxSelection{IDs: []string{"unknown"}})
	wantError(t, err, "not_found")
	same(t, must(m.RetryOutbox(t.Context(), hostd.OutboxSelection{Blocked: true})), 2)
	same(t, m.once(server.URL()).Blocked, 2)
	must(m.ForceOutbox(t.Context(), hostd.OutboxSelection{IDs: []string{first.ID}}))
	same(t, m.once(server.URL()).Blocked, 0)
	check(t, m.WaitConfirmed(t.Context(), first.Version))
	same(t, serverRows(t, server), `free={} k={"by":"machine","n":1} with={}`)
}

func TestAWriteThatMayHaveArrivedCannotBeDiscardedAndShowsOnceAfterASnapshot(t *testing.T) {
	server := pgtest.Parallel(t)
	m := synced(t, server.URL())
	receipt := m.commit(hostd.Incr("c", "k", "n", 1))
	proxy := server.Proxy(t)
	proxy.LoseReplies.Store(1)
	proxy.DownAfterLoss.Store(true)
	process := m.group.Spawn(syncing(proxy.URL))
	m.awaitState(hostd.SyncReconnecting)
	process.Kill()
	same(t, serverRows(t, server), `k={"n":1}`)
	_, err := m.DiscardOutbox(t.Context(), hostd.OutboxSelection{IDs: []string{receipt.ID}})
	wantError(t, err, "conflict")
	server.Exec(t, "SELECT hostd.compact('default')")
	m.once(server.URL())
	same(t, m.rows(), `k={"n":1}`)
	same(t, must(m.Version(t.Context())), receipt.Version) // so it never showed 2
}

func TestDeletingManyRowsSparesThoseThatOthersAddedMeanwhile(t *testing.T) {
	server := pgtest.Parallel(t)
	m := synced(t, server.URL())
	m.commit(put("a", `{"n":1}`), put("b", `{"n":2}`), put("c", `{"n":3}`))
	m.once(server.URL())
	server.Exec(t, `SELECT hostd.put('default', 'c', 'new', '{"n":1}')`)
	m.commit(hostd.DeleteWhere("c", "n = 1"))
	m.once(server.URL())
	same(t, serverRows(t, server), `b={"n":2} c={"n":3} new={"n":1}`)
	server.Exec(t, `SELECT hostd.put('default', 'c', 'newer', '{"n":1}')`)
	m.commit(hostd.Truncate("c"), put("b", `{}`))
	m.once(server.URL())
	same(t, m.rows(), `b={} newer={"n":1}`)
	same(t, serverRows(t, server), m.rows())
}

func TestACommitThatCannotTravelIsRefusedWhole(t *testing.T) {
	server := pgtest.Parallel(t)
	m := newMachine(t)
	small, other := config(server.URL()), config(server.URL())
	small.Outbox = hostd.SyncLimit{Count: 2, Bytes: 1000}
	other.Scope = "other"
	must(m.SyncOnce(t.Context(), small))
	_, err := m.SyncOnce(t.Context(), other)
	wantError(t, err, "conflict")
	other.Collections = []string{"d"}
	must(m.SyncOnce(t.Context(), other))
	refused := func(want string, ops ...hostd.Op) {
		t.Helper()
		_, err := m.Commit(t.Context(), ops)
		wantError(t, err, want)
	}
	refused("invalid", put("k", `{}`), hostd.Delete("d", "k"))
	refused("invalid", hostd.Delete("local", "k"), put("k", `{}`))
	refused("invalid", put("k\x00", `{}`))
	refused("outbox_full", put("k", `{"a":"`+strings.Repeat("x", 1000)+`"}`))
	m.commit(put("a", `{}`), hostd.SetMeta("c", "stays", 1))
	refused("exists", put("k", `{}`), hostd.Insert("c", "a", raw(`{}`)))
	m.commit(put("b", `{}`))
	refused("outbox_full", put("k", `{}`))
	same(t, m.rows(), "a={} b={}")
	m.once(server.URL())
	m.commit(put("k", `{}`))
	same(t, serverRows(t, server), "a={} b={}")
}

func TestWaitingNamesWhatHoldsItUp(t *testing.T) {
	m := synced(t, pgtest.Parallel(t).URL())
	version := m.commit(put("k", `{}`)).Version
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	err := m.WaitConfirmed(ctx, version)
	if wantError(t, err, "timeout"); !strings.Contains(err.Error(), "not being synced") {
		t.Fatal(err)
	}
	wantError(t, m.WaitLive(t.Context(), "unknown"), "not_found")
}
