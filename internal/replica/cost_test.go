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
