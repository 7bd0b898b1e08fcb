package replica_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/dev/pgtest"
	"github.com/hostd/hostd/internal/dev/release"
)

// upgrade is the manual's migration, which destroys a row that it has migrated before. It reports whether it ran.
func (m machine) upgrade() bool {
	m.t.Helper()
	c := hostd.NewCollection[struct{ Text *string }](m.DB, "c")
	migrated, err := c.Migrate(m.t.Context(), 2, func(ctx context.Context, _ int64) (ops []hostd.Op, _ error) {
		for _, row := range collect(c.All(ctx)) {
			ops = append(ops, hostd.Put("c", row.Key, map[string]*string{"title": row.Value.Text}))
		}
		return ops, nil
	})
	check(m.t, err)
	return migrated
}

func (m machine) schema() int64 {
	return must(hostd.NewCollection[raw](m.DB, "c").Schema(m.t.Context()))
}

// atVersion1 returns two machines that have the row k at schema version 1.
func atVersion1(t *testing.T) (server *pgtest.Database, a, b machine) {
	server, a, b = pgtest.Parallel(t), newMachine(t), newMachine(t)
	for _, m := range []machine{a, b} {
		must(hostd.NewCollection[raw](m.DB, "c").Migrate(t.Context(), 1, nil))
	}
	a.commit(put("k", `{"text":"milk"}`))
	a.once(server.URL())
	b.once(server.URL())
	return server, a, b
}

// agree syncs the machines, and wants nothing left in their outboxes and the same rows everywhere.
func agree(t *testing.T, server *pgtest.Database, rows string, machines ...machine) {
	t.Helper()
	for range 2 {
		for _, m := range machines {
			m.once(server.URL())
		}
	}
	same(t, serverRows(t, server), rows)
	for _, m := range machines {
		same(t, fmt.Sprint(m.schema(), " ", m.outbox(), m.rows()), "2 "+rows)
	}
}

func TestTheSchemaVersionComesWithTheRows(t *testing.T) {
	for _, bySnapshot := range []bool{false, true} {
		t.Run(fmt.Sprint(bySnapshot), func(t *testing.T) {
			server, a, b := atVersion1(t)
			a.upgrade()
			if a.once(server.URL()); bySnapshot {
				server.Exec(t, "SELECT hostd.compact('default')")
			}
			b.once(server.URL())
			_, err := b.Commit(t.Context(), []hostd.Op{put("old", `{"text":"tea"}`)})
			wantError(t, err, "schema")
			same(t, b.upgrade(), false)
			undeclared := synced(t, server.URL())
			undeclared.commit(put("new", `{"title":"tea"}`))
			agree(t, server, `k={"title":"milk"} new={"title":"tea"}`, undeclared, a, b)
		})
	}
}

func TestOfTwoMigrationsMadeOfflineOneTakesEffect(t *testing.T) {
	server, a, b := atVersion1(t)
	a.upgrade()
	a.commit(put("k", `{"title":"oat milk"}`))
	a.once(server.URL())
	b.upgrade()
	last := b.commit(hostd.Patch("c", "k", raw(`{"done":true}`)))
	agree(t, server, `k={"title":"oat milk","done":true}`, b, a)
	check(t, b.WaitConfirmed(t.Context(), last.Version))
}

func TestPendingWritesOfAnOlderSchemaAreKeptAndDamageNothing(t *testing.T) {
	server, a, b := atVersion1(t)
	a.upgrade()
	a.once(server.URL())
	old := b.commit(put("k", `{"text":"tea"}`))
	b.commit(put("new", `{"text":"jam"}`))
	for range 2 {
		b.once(server.URL())
		same(t, b.outbox(), "schema schema")
		same(t, serverRows(t, server), `k={"title":"milk"}`)
		must(b.RetryOutbox(t.Context(), allBlocked))
	}
	b.once(server.URL())
	if err := b.WaitConfirmed(t.Context(), old.Version); !errors.Is(err, hostd.ErrSchema) || !strings.Contains(err.Error(), "version 2") {
		t.Fatal(err)
	}
	must(b.DiscardOutbox(t.Context(), hostd.OutboxSelection{IDs: []string{old.ID}}))
	must(b.ForceOutbox(t.Context(), allBlocked))
	agree(t, server, `k={"title":"milk"} new={"text":"jam"}`, b, a)
}

func TestWhatALateMigrationMadeOfUnsentRowsGoesUpWithThem(t *testing.T) {
	server, a, b := atVersion1(t)
	a.upgrade()
	a.commit(put("k", `{"title":"oat milk"}`))
	a.once(server.URL())
	b.commit(put("new", `{"text":"jam"}`))
	b.upgrade()
	b.once(server.URL())
	const want = `k={"title":"oat milk"} new={"title":"jam"}`
	same(t, b.outbox()+" "+b.rows(), "schema schema "+want)
	must(b.ForceOutbox(t.Context(), allBlocked))
	agree(t, server, want, b, a)
}

func TestAMigrationThatMissedRowsRunsAgainAndWhatFollowedItIsKept(t *testing.T) {
	for _, how := range []string{"again", "after a snapshot", "after a discard", "by another machine"} {
		t.Run(how, func(t *testing.T) {
			server, a, b := atVersion1(t)
			a.upgrade()
			after := a.commit(put("after", `{"title":"bread"}`), hostd.Patch("c", "k", raw(`{"done":true}`)))
			a.commit(put("apart", `{"title":"salt"}`))
			b.commit(put("k", `{"text":"tea"}`), put("unseen", `{"text":"jam"}`))
			if b.once(server.URL()); how == "after a snapshot" {
				server.Exec(t, "SELECT hostd.compact('default')")
			}
			a.once(server.URL())
			same(t, a.outbox(), "schema depends depends")
			same(t, serverRows(t, server), `k={"text":"tea"} unseen={"text":"jam"}`)

			switch how {
			case "after a discard":
				must(a.DiscardOutbox(t.Context(), hostd.OutboxSelection{IDs: []string{collect(a.Outbox(t.Context(), ""))[0].ID}}))
				same(t, fmt.Sprint(a.schema(), a.rows()), "1"+serverRows(t, server))
				wantError(t, a.Unbind(t.Context(), hostd.DefaultScope), "conflict")
				a.once(server.URL())
				same(t, a.outbox(), "depends depends")
				same(t, a.upgrade(), true)
			case "by another machine":
				b.upgrade()
				b.once(server.URL())
			default:
				same(t, a.upgrade(), true)
				same(t, a.upgrade(), false)
			}
			agree(t, server, `after={"title":"bread"} apart={"title":"salt"} k={"title":"tea","done":true} unseen={"title":"jam"}`, a, b)
			check(t, a.WaitConfirmed(t.Context(), after.Version))
		})
	}
}

func TestWritesToAnotherCollectionLeaveAMigrationValid(t *testing.T) {
	server, a, b := atVersion1(t)
	a.commit(put("own", `{"text":"jam"}`))
	a.upgrade()
	server.Exec(t, `SELECT hostd.put('default', 'other', 'k', '{}')`)
	agree(t, server, `k={"title":"milk"} own={"title":"jam"}`, a, b)
}

func TestANewMachineWithANewerProgramMigratesTheRowsThatItReceives(t *testing.T) {
	server, a, _ := atVersion1(t)
	fresh := newMachine(t)
	fresh.upgrade()
	fresh.commit(put("first", `{"title":"bread"}`))
	fresh.once(server.URL())
	same(t, fresh.outbox(), "schema depends")
	same(t, serverRows(t, server), `k={"text":"milk"}`)
	same(t, fresh.upgrade(), true)
	agree(t, server, `first={"title":"bread"} k={"title":"milk"}`, fresh, a)
}

func TestAMigrationThatARestoreHasLostRunsAgain(t *testing.T) {
	server, a, _ := atVersion1(t)
	restore := server.Dump(t)
	a.upgrade()
	a.once(server.URL())
	restore()
	a.once(server.URL())
	same(t, a.outbox(), "schema restored")
	same(t, a.upgrade(), true)
	a.once(server.URL())
	must(a.RetryOutbox(t.Context(), allBlocked))
	agree(t, server, `k={"title":"milk"}`, a)
}

// released is a machine that runs the last release.
type released struct {
	t             *testing.T
	command, path string
}

func newReleased(t *testing.T) released {
	return released{t, release.Command(t), filepath.Join(t.TempDir(), "released.db")}
}

func (r released) run(args ...string) string {
	r.t.Helper()
	out, err := exec.Command(r.command, append([]string{"--db", r.path}, args...)...).Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		r.t.Fatalf("%q: %v: %s", args, err, exit.Stderr)
	}
	check(r.t, err)
	return strings.TrimSpace(string(out))
}

func (r released) once(url string) (status hostd.SyncStatus) {
	r.t.Helper()
	check(r.t, json.Unmarshal([]byte(r.run("sync", "--upstream", url, "--collection", "c", "--once")), &status))
	return status
}

func revised(t *testing.T, server *pgtest.Database) bool {
	return server.Strings(t, "SELECT (to_regclass('hostd.machines') IS NOT NULL)::text")[0] == "true"
}

func TestADumpOfTheReleaseIsUpgradedInPlaceAndItsMachinesSyncUntilAVersionIsRaised(t *testing.T) {
	server, old := pgtest.Parallel(t), newReleased(t)
	old.run("schema", "c", "1")
	old.run("put", "c", "k", `{"text":"milk"}`)
	old.once(server.URL())
	role := "app_" + server.Name
	server.Exec(t, fmt.Sprintf(`CREATE ROLE %s LOGIN; GRANT USAGE ON SCHEMA hostd TO %[1]s; GRANT SELECT ON ALL TABLES IN SCHEMA hostd TO %[1]s;
		GRANT INSERT, UPDATE, DELETE ON hostd.scopes, hostd.rows, hostd.log, hostd.changes, hostd.receipts TO %[1]s`, role))
	restore, app := server.Dump(t), server.URLAs(role)
	server.Exec(t, "DROP SCHEMA hostd CASCADE")
	restore()

	// A role that cannot upgrade the schema syncs as before.
	m := newMachine(t)
	must(hostd.NewCollection[raw](m.DB, "c").Migrate(t.Context(), 1, nil))
	m.commit(put("before", `{"text":"a"}`))
	m.once(app)
	same(t, revised(t, server), false)
	synced(t, server.URL())
	same(t, revised(t, server), true)

	m.commit(put("after", `{"text":"b"}`))
	m.once(app)
	same(t, receipts(t, server), "2") // those from before the upgrade
	old.run("put", "c", "old", `{"text":"c"}`)
	if status := old.once(app); status.Blocked+status.Pending+status.KeptAside != 0 || !status.Complete {
		t.Fatalf("%+v", status)
	}
	server.Exec(t, `SELECT hostd.put('default', 'c', 'sql', '{"text":"d"}')`)

	m.once(app)
	m.upgrade()
	m.once(app)
	old.run("put", "c", "k", `{"text":"tea"}`)
	same(t, old.once(app).Blocked, 1)
	if listed := old.run("outbox"); !strings.Contains(listed, "upgrade") {
		t.Error(listed)
	}
	server.Exec(t, `SELECT hostd.delete('default', 'c', 'before')`)
	agree(t, server, `after={"title":"b"} k={"title":"milk"} old={"title":"c"} sql={"title":"d"}`, m)

	// Once it has this build, its file follows.
	upgraded := machine{must(hostd.Open(t.Context(), old.path)), t, nil}
	defer upgraded.Close()
	upgraded.once(app)
	same(t, upgraded.upgrade(), false)
	must(upgraded.DiscardOutbox(t.Context(), allBlocked))
	same(t, upgraded.rows(), m.rows())
}

func TestAMigrationWaitsForTheServersUpgrade(t *testing.T) {
	server := pgtest.Parallel(t)
	newReleased(t).once(server.URL())
	role := "app_" + server.Name
	server.Exec(t, fmt.Sprintf("CREATE ROLE %s LOGIN; GRANT USAGE ON SCHEMA hostd TO %[1]s; GRANT ALL ON ALL TABLES IN SCHEMA hostd TO %[1]s", role))
	m := synced(t, server.URLAs(role))
	m.commit(put("k", `{"text":"milk"}`))
	m.upgrade()
	m.once(server.URLAs(role))
	same(t, m.outbox(), "unsupported")
	synced(t, server.URL())
	must(m.RetryOutbox(t.Context(), allBlocked))
	m.once(server.URLAs(role))
	agree(t, server, `k={"title":"milk"}`, m)
}

func TestAMigrationThatTheReleaseLeftInTheOutboxIsNotAppliedTwice(t *testing.T) {
	server, a, b := atVersion1(t)
	old := released{t, release.Command(t), b.Path()}
	old.run("schema", "c", "2", "--", "sh", "-c", `cat >/dev/null; echo '{"op":"put","key":"k","value":{"title":"stale"}}'`)
	a.upgrade()
	a.once(server.URL())
	b.once(server.URL())
	same(t, b.outbox(), "schema")
	same(t, serverRows(t, server), `k={"title":"milk"}`)
}

func TestAMigrationRunsAgainOnceAWriteThatItHasSeenIsDiscarded(t *testing.T) {
	server, a, b := atVersion1(t)
	deleted := a.commit(hostd.Delete("c", "k"))
	a.upgrade()
	must(a.DiscardOutbox(t.Context(), hostd.OutboxSelection{IDs: []string{deleted.ID}}))
	a.once(server.URL())
	same(t, a.outbox(), "schema")
	same(t, a.upgrade(), true)
	agree(t, server, `k={"title":"milk"}`, a, b)
}

func TestAMigrationIsRefusedRowsOfAnOlderVersionAndRowsKeptAside(t *testing.T) {
	server, a, b := atVersion1(t)
	toVersion3 := func(m machine) error {
		_, err := hostd.NewCollection[raw](m.DB, "c").Migrate(t.Context(), 3, func(context.Context, int64) ([]hostd.Op, error) { return nil, nil })
		return err
	}
	b.commit(hostd.Insert("c", "new", raw(`{"text":"b"}`)))
	a.commit(put("new", `{"text":"a"}`))
	a.once(server.URL())
	b.once(server.URL())
	a.upgrade()
	a.once(server.URL())
	b.once(server.URL())
	wantError(t, toVersion3(b), "schema")
	same(t, b.outbox(), "exists")
	must(b.ForceOutbox(t.Context(), allBlocked)) // that is no leave to cross a version too
	b.once(server.URL())
	same(t, b.outbox(), "schema")

	a.commit(hostd.AddIndex("c", hostd.Index{Fields: "title", Unique: true}))
	server.Exec(t, `SELECT hostd.put('default', 'c', 'twin', '{"title":"milk"}')`)
	same(t, a.once(server.URL()).KeptAside, 1)
	wantError(t, toVersion3(a), "schema")
}

func TestANewMachineDoesNotGuessTheVersionOfRowsThatHaveNone(t *testing.T) {
	for _, how := range []string{"discard", "force", "another migrates", "another declares"} {
		t.Run(how, func(t *testing.T) {
			server := pgtest.Parallel(t)
			a, fresh := synced(t, server.URL()), newMachine(t)
			a.commit(put("k", `{"text":"milk"}`))
			a.once(server.URL())
			fresh.upgrade()
			fresh.commit(put("first", `{"title":"bread"}`))
			fresh.once(server.URL())
			same(t, fresh.outbox(), "unversioned depends")
			same(t, fresh.upgrade(), false)
			want := `first={"title":"bread"} k={"title":"milk"}`
			switch how {
			case "discard":
				must(fresh.DiscardOutbox(t.Context(), hostd.OutboxSelection{IDs: []string{collect(fresh.Outbox(t.Context(), ""))[0].ID}}))
			case "force":
				must(fresh.ForceOutbox(t.Context(), allBlocked))
				want = `first={"title":"bread"} k={"text":"milk"}`
			case "another migrates":
				a.upgrade()
			default:
				must(hostd.NewCollection[raw](a.DB, "c").Migrate(t.Context(), 1, nil))
			}
			a.once(server.URL())
			fresh.once(server.URL())
			fresh.upgrade()
			agree(t, server, want, fresh, a)
		})
	}
}

func TestAMigrationThatTheReleaseLeftInTheOutboxGoesUpAsOne(t *testing.T) {
	for _, stale := range []bool{false, true} {
		t.Run(fmt.Sprint(stale), func(t *testing.T) {
			server, a, b := atVersion1(t)
			released{t, release.Command(t), a.Path()}.run("schema", "c", "2", "--", "sh", "-c", `cat >/dev/null; echo '{"op":"put","key":"k","value":{"title":"milk"}}'`)
			want := `k={"title":"milk"}`
			if stale {
				server.Exec(t, `SELECT hostd.put('default', 'c', 'k', '{"text":"tea"}')`)
				want = `k={"title":"tea"}`
			}
			a.once(server.URL())
			same(t, a.upgrade(), stale)
			a.once(server.URL())
			b.once(server.URL())
			same(t, b.upgrade(), false)
			agree(t, server, want, a, b)
		})
	}
}

func TestTheReleaseSendsNothingPastAMigrationOfThisBuild(t *testing.T) {
	for _, discards := range []bool{false, true} {
		t.Run(fmt.Sprint(discards), func(t *testing.T) {
			server, a, b := atVersion1(t)
			a.upgrade()
			a.commit(put("new", `{"title":"bread"}`))
			old, want := released{t, release.Command(t), a.Path()}, `k={"title":"milk"} new={"title":"bread"}`
			same(t, old.once(server.URL()).Blocked, 2)
			same(t, serverRows(t, server), `k={"text":"milk"}`)
			if discards {
				old.run("outbox", "discard", "--all")
				want = `k={"title":"milk"}`
			} else {
				must(a.RetryOutbox(t.Context(), allBlocked))
			}
			a.once(server.URL())
			same(t, a.upgrade(), discards)
			agree(t, server, want, a, b)
		})
	}
}
