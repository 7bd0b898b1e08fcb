package replica_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/dev/pgtest"
)

func TestRowsTooLargeToKeepInMemoryAreRolledBackAndSynced(t *testing.T) {
	server := pgtest.Parallel(t)
	m := synced(t, server.URL())
	var puts, shrinks []hostd.Op
	for i := range 6 {
		puts = append(puts, put(strconv.Itoa(i), `{"a":"`+strings.Repeat(strconv.Itoa(i), 300<<10)+`"}`))
		shrinks = append(shrinks, put(strconv.Itoa(i), `{}`))
	}
	m.commit(puts...)
	m.once(server.URL())
	before := m.rows()

	_, err := m.Commit(t.Context(), append(shrinks, hostd.Insert("c", "0", raw(`{}`))))
	wantError(t, err, "exists")
	same(t, count(t, m, "hostd_confirmed"), 0)

	truncated := m.commit(hostd.Truncate("c"))
	must(m.DiscardOutbox(t.Context(), hostd.OutboxSelection{IDs: []string{truncated.ID}}))
	same(t, m.rows() == before, true)

	m.commit(shrinks...)
	m.once(server.URL())
	same(t, serverRows(t, server), "0={} 1={} 2={} 3={} 4={} 5={}")
	same(t, m.rows(), serverRows(t, server))
}

func count(t *testing.T, m machine, table string) (n int) {
	check(t, m.SQL().QueryRowContext(t.Context(), "SELECT count(*) FROM "+table).Scan(&n))
	return n
}

func TestOldDiscardsAreForgottenButNeverTakenForConfirmed(t *testing.T) {
	m := newMachine(t, hostd.WithSettings(hostd.Settings{Durability: hostd.Normal, LogCommits: 8}))
	m.once(pgtest.Parallel(t).URL())
	var versions []int64
	for range 80 {
		receipt := m.commit(put("k", `{}`))
		must(m.DiscardOutbox(t.Context(), hostd.OutboxSelection{IDs: []string{receipt.ID}}))
		versions = append(versions, receipt.Version)
	}
	if n := count(t, m, "hostd_discarded"); n > 40 {
		t.Errorf("%d discards outlive a log of 8", n)
	}
	for _, version := range versions[:48] {
		wantError(t, m.WaitConfirmed(t.Context(), version), "not_found")
	}
	for _, version := range versions[48:] {
		wantError(t, m.WaitConfirmed(t.Context(), version), "discarded")
	}
}

func TestManyPendingWritesToOneRowAreNotAppliedAgainForEachSmallPage(t *testing.T) {
	const each = 2000
	server := pgtest.Parallel(t)
	quick := hostd.WithSettings(hostd.Settings{Durability: hostd.Normal})
	a, b := newMachine(t, quick), newMachine(t, quick)
	for _, m := range []machine{a, b} {
		m.once(server.URL())
		m.queue(each, func(int) hostd.Op { return hostd.Incr("c", "k", "n", 1) })
	}
	a.once(server.URL())
	b.once(server.URL())
	same(t, b.rows(), `k={"n":4000}`)
	same(t, len(collect(b.Changes(t.Context(), each))), 2) // one page of the usual size, and one for all the rest
}

func TestASnapshotOfManyRowsIsSwappedInByStepsAndEndsWhole(t *testing.T) {
	const rows = 12_000
	server := pgtest.Parallel(t)
	m := synced(t, server.URL())
	m.commit(hostd.AddIndex("c", hostd.Index{Fields: "i", Unique: true}))
	fill(t, server, 0, rows, 1)
	server.Exec(t, "SELECT hostd.compact('default')")
	m.once(server.URL())
	same(t, m.rows() == serverRows(t, server), true)

	// Each row takes the unique value of the next, a thousand go, and one has a pending write.
	m.commit(hostd.SetRowMeta("c", "row7", 1), hostd.Patch("c", "row9999", raw(`{"mine":true}`)))
	server.Exec(t, `SELECT hostd.write('default', 'c', array_agg('row' || i), array_agg(CASE WHEN i % 12 <> 0 THEN ('{"i":' || i + 1 || '}')::json END))
		FROM generate_series(0, $1::int - 1) i`, rows)
	server.Exec(t, `SELECT hostd.put('default', 'b', 'unbound', '{}'), hostd.compact('default')`)
	same(t, m.once(server.URL()).KeptAside, 1)
	same(t, m.rows() == serverRows(t, server), true)
	same(t, string(must(hostd.NewCollection[raw](m.DB, "c").Get(t.Context(), "row9999")).Value), `{"i":10000,"mine":true}`)
	same(t, count(t, m, "hostd_staged"), 0)

	before := must(m.Version(t.Context()))
	server.Exec(t, `SELECT hostd.put('default', 'c', 'row1', '{}'), hostd.delete('default', 'b', 'unbound'); SELECT hostd.compact('default')`)
	same(t, m.once(server.URL()).KeptAside, 0)
	heard := collect(m.Changes(t.Context(), before))
	same(t, len(heard)*len(heard[0].Changes), 1)
}
