package replica_test

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/dev/pgtest"
	"github.com/hostd/hostd/internal/dev/release"
)

func (m machine) keepHistory() *hostd.Collection[raw] {
	c := hostd.NewCollection[raw](m.DB, "c")
	check(m.t, c.KeepHistory(m.t.Context(), hostd.Retention{}))
	return c
}

func TestAnUndoSyncsAndKeepsWhatAnotherMachineDidMeanwhile(t *testing.T) {
	command, server := release.Command(t), pgtest.Parallel(t)
	a := synced(t, server.URL())
	c := a.keepHistory()
	a.commit(put("k", `{"n":1,"title":"milk"}`), put("deleted", `{}`))
	version := a.commit(hostd.Incr("c", "k", "n", 5), hostd.Patch("c", "k", raw(`{"title":"tea"}`)), hostd.Delete("c", "deleted"), put("created", `{}`)).Version
	a.once(server.URL())
	b := synced(t, server.URL())
	b.commit(hostd.Incr("c", "k", "n", 100), hostd.Patch("c", "k", raw(`{"done":true}`)))
	b.once(server.URL())

	a.commit(hostd.Undo(version))
	if out, err := exec.Command(command, "sync", "--upstream", server.URL(), "--collection", "c", "--once", "--db", a.Path()).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	b.once(server.URL())
	want := `deleted={} k={"n":101,"title":"milk","done":true}`
	same(t, serverRows(t, server), want)
	same(t, a.rows(), want)
	same(t, b.rows(), want)
	revisions := collect(c.History(t.Context(), "k"))
	last := revisions[len(revisions)-1]
	same(t, fmt.Sprintf("%q %s", last.By, *last.Old), `"" {"n":1,"title":"milk"}`)
}

func TestTheUndoOfACreationDoesNotDeleteAnotherMachinesWork(t *testing.T) {
	server := pgtest.Parallel(t)
	a := synced(t, server.URL())
	a.keepHistory()
	created := a.commit(put("k", `{}`)).Version
	a.once(server.URL())
	b := newMachine(t)
	past := b.keepHistory().At(0)
	b.once(server.URL())
	same(t, must(past.Count(t.Context(), "")), 0) // the snapshot is recorded
	b.commit(hostd.Patch("c", "k", raw(`{"by":"b"}`)))
	b.once(server.URL())
	a.commit(hostd.Undo(created))
	a.once(server.URL())
	same(t, a.outbox(), "version")
	same(t, serverRows(t, server), `k={"by":"b"}`)
}
