package replica_test

import (
	"errors"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/dev/pgtest"
	"github.com/hostd/hostd/internal/dev/release"
)

func claim(by string) hostd.Op {
	return hostd.UpdateQuery("c", hostd.Query{Where: "by is missing", Limit: new(1)}, map[string]string{"by": by})
}

func TestOfTwoMachinesThatClaimOneRowTheLaterIsBlocked(t *testing.T) {
	server := pgtest.Parallel(t)
	a := synced(t, server.URL())
	a.commit(put("k", `{}`), put("read", `{}`))
	a.once(server.URL())
	b := synced(t, server.URL())
	a.commit(claim("a"), put("read", `{"changed":true}`))
	b.commit(claim("b"))
	read := must(hostd.NewCollection[raw](b.DB, "c").Get(t.Context(), "read"))
	b.commit(hostd.Check("c", "read", read.Version), put("guarded", `{}`))
	b.commit(hostd.Check("c", "absent", 0), hostd.Check("local", "absent", 0), put("free", `{}`))
	a.once(server.URL())
	b.once(server.URL())
	same(t, b.outbox(), "version version")
	same(t, serverRows(t, server), `free={} k={"by":"a"} read={"changed":true}`)
}

func TestTheReleaseSendsWhatTheNewOpsLeftInTheOutbox(t *testing.T) {
	command, server := release.Command(t), pgtest.Parallel(t)
	m, other := synced(t, server.URL()), newMachine(t)
	must(hostd.NewCollection[raw](other.DB, "c").AddIndex(t.Context(), hostd.Index{Fields: "by"}))
	m.commit(put("k", `{"x":1,"y":2}`), put("old", `{"by":"nobody"}`))
	m.commit(claim("m"), hostd.Unset("c", "k", "x"), hostd.DeleteQuery("c", hostd.Query{OrderBy: "$key desc", Limit: new(1)}))
	check(t, m.Tx(t.Context(), func(tx *hostd.Tx) error {
		_, err := hostd.NewCollection[raw](m.DB, "c").In(tx).Patch(t.Context(), "k", raw(`{"y":3}`), hostd.IfExists())
		return err
	}))
	key := must(hostd.NewCollection[raw](m.DB, "c").Add(t.Context(), raw(`{}`)))
	m.commit(hostd.Check("c", "absent", 0), put("checked", `{}`))
	if out, err := exec.Command(command, "sync", "--upstream", server.URL(), "--collection", "c", "--once", "--db", m.Path()).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	want := key + `={} k={"y":3,"by":"m"}`
	same(t, serverRows(t, server), want)
	same(t, m.outbox(), "unsupported")
	other.once(server.URL())
	same(t, other.rows(), want)
	same(t, must(hostd.NewCollection[raw](other.DB, "c").Count(t.Context(), "by = 'm'")), 1)
}

func TestRowsThatExpireAndSyncRefuseEachOther(t *testing.T) {
	server := pgtest.Parallel(t)
	expiring := func(m machine) error {
		_, err := hostd.NewCollection[raw](m.DB, "c").Put(t.Context(), "k", raw(`{}`), hostd.WithTTL(time.Hour))
		return err
	}
	if err := expiring(synced(t, server.URL())); !errors.Is(err, hostd.ErrInvalid) || !strings.Contains(err.Error(), "cannot expire") {
		t.Errorf("a synced row with a ttl gave %v", err)
	}
	m := newMachine(t)
	check(t, expiring(m))
	_, err := m.SyncOnce(t.Context(), config(server.URL()))
	if !errors.Is(err, hostd.ErrConflict) || !strings.Contains(err.Error(), "has rows that expire") {
		t.Errorf("the binding gave %v", err)
	}
}
