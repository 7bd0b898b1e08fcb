package mixed

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
	"github.com/hostd/hostd/internal/dev/release"
)

// besideTheRelease returns a collection of this build's, whose leader is the release, and a way to run the release's command.
func besideTheRelease(t *testing.T) (*hostd.DB, *hostd.Collection[json.RawMessage], func(args ...string) string) {
	command, g := release.Command(t), hostdtest.New(t)
	leader := released.join(t, g)
	m := current.join(t, g).(*currentMember)
	wantStatus(t, m, hostd.Follower, leader.pid())
	return m.db, hostd.NewCollection[json.RawMessage](m.db, "c"), func(args ...string) string {
		t.Helper()
		out, err := exec.Command(command, append(args, "--db", g.Path)...).CombinedOutput()
		if err != nil {
			t.Fatalf("%q: %v: %s", args, err, out)
		}
		return strings.TrimSpace(string(out))
	}
}

func contents(t *testing.T, c *hostd.Collection[json.RawMessage], q hostd.Query) string {
	var all []string
	for _, row := range must(c.Page(t.Context(), q))(t).Rows {
		all = append(all, row.Key+string(row.Value))
	}
	return strings.Join(all, " ")
}

// The release would skip each field that it does not know, and commit the rest.
func TestEachNewOpMeansTheSameBesideALeaderOfTheRelease(t *testing.T) {
	db, c, _ := besideTheRelease(t)
	ctx := t.Context()
	for i, key := range []string{"a", "b", "c", "d", "e"} {
		must(c.Put(ctx, key, fmt.Appendf(nil, `{"n":%d,"tags":[%[1]d]}`, i)))(t)
	}
	must(c.DeleteQuery(ctx, hostd.Query{Where: "true", OrderBy: "n desc", Limit: new(1)}))(t)
	must(c.DeleteQuery(ctx, hostd.Query{Where: "true", Offset: 3}))(t)
	must(c.DeleteWhere(ctx, "2 in tags"))(t)
	must(c.UpdateQuery(ctx, hostd.Query{Where: "n = 0"}, json.RawMessage(`{"x":1}`)))(t)
	must(c.Unset(ctx, "a", []string{"tags"}))(t)
	_, err := c.Patch(ctx, "none", json.RawMessage(`{}`), hostd.IfExists())
	wantConflict(t, err, "missing")
	_, err = db.Commit(ctx, []hostd.Op{hostd.Check("c", "a", 1)})
	wantConflict(t, err, "version")
	_, err = db.Commit(ctx, []hostd.Op{{Kind: hostd.OpSQL, SQL: "CREATE TABLE t(v)", IfChanges: new(int64(1))}})
	wantConflict(t, err, "changes")
	key := must(c.Add(ctx, json.RawMessage(`{}`)))(t)
	same(t, "the rows", contents(t, c, hostd.Query{}), key+`{} a{"n":0,"x":1} b{"n":1,"tags":[1]}`)
}

func TestTheReleaseWritesAnIndexedCollectionAndBothBuildsQueryItRightly(t *testing.T) {
	db, c, old := besideTheRelease(t)
	ctx := t.Context()
	for _, fields := range []string{"n", "each(tags)", "name collate 'sv'"} {
		must(c.AddIndex(ctx, hostd.Index{Fields: fields}))(t)
	}
	must(c.Put(ctx, "a", json.RawMessage(`{"n":1,"tags":["x"],"name":"Ö"}`)))(t)
	old("put", "c", "b", `{"n":1,"tags":["x"],"name":"Z"}`)
	old("put", "c", "gone", `{"n":1,"tags":["x"]}`)
	old("delete", "c", "gone")
	old("incr", "c", "a", "n")
	must(db.Commit(ctx, []hostd.Op{hostd.Incr("c", "b", "n", 1), hostd.Incr("c", "b", "n", -1)}))(t) // the release touches one row twice
	both := `b{"n":1,"tags":["x"],"name":"Z"} a{"n":2,"tags":["x"],"name":"Ö"}`
	for _, q := range []hostd.Query{{OrderBy: "n"}, {Where: "'x' in tags", OrderBy: "n"}, {OrderBy: "name collate 'sv'", Limit: new(2)}} {
		same(t, fmt.Sprint(q), contents(t, c, q), both)
	}
	same(t, "the release's count", old("query", "c", "--where", "n = 1", "--count"), "1")
	old("doctor")

	old("index", "add", "c", "n")
	same(t, "the indexes, of which both builds have made one", len(must(c.Indexes(ctx))(t)), 3)
	must(c.DropIndex(ctx, hostd.Index{Fields: "n"}))(t)
	same(t, "the release's indexes", old("index", "list"), "")

	for stale, deadline := 1, time.Now().Add(timeout); stale > 0; time.Sleep(10 * time.Millisecond) { // nothing tells of upkeep
		if check(t, db.SQL().QueryRow(`SELECT count(*) FROM hostd_stale`).Scan(&stale)); time.Now().After(deadline) {
			t.Fatal("the release's writes are never brought into the indexes")
		}
	}
}

func TestOnlyTheReleasesOwnWritesClearAnExpiry(t *testing.T) {
	db, c, old := besideTheRelease(t)
	ctx := t.Context()
	for _, key := range []string{"ours", "theirs"} {
		must(c.Put(ctx, key, json.RawMessage(`{}`), hostd.WithTTL(time.Hour)))(t)
	}
	must(c.Incr(ctx, "ours", "n", 1))(t)
	old("incr", "c", "theirs", "n")
	next := follow(&currentMember{t: t}, db.Watch(ctx))
	if out, err := exec.Command("sqlite3", "-cmd", ".timeout 20000", db.Path(), `UPDATE hostd_expiry SET at = 1`).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	same(t, "the rows", contents(t, c, hostd.Query{}), `theirs{"n":1}`)
	old("put", "other", "k", `{}`) // which has the member look again
	for deleted := false; !deleted; {
		change := next().Changes[0]
		if deleted = change.Op == hostd.OpDelete; deleted {
			same(t, "the deleted row", change.Key, "ours")
		}
	}
	same(t, "the release's rows", old("export", "c"), `{"n":1}`)
}
