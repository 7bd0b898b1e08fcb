package mixed

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

func TestTheReleasesWritesAreRecordedAndCanBeUndone(t *testing.T) {
	db, c, old := besideTheRelease(t)
	ctx := t.Context()
	old("put", "c", "a", `{"n":1}`)
	check(t, c.KeepHistory(ctx, hostd.Retention{}))
	twice := filepath.Join(t.TempDir(), "ops.json")
	check(t, os.WriteFile(twice, []byte(`[{"op":"patch","collection":"c","key":"a","value":{"x":1}},{"op":"patch","collection":"c","key":"a","value":{"y":1}}]`), 0o600))
	old("commit", twice)
	added := must(c.Incr(ctx, "a", "n", 5))(t) // direct, or the log would show only the sum
	old("incr", "c", "a", "n", "100")
	old("put", "c", "b", `{}`)
	old("delete", "c", "b")

	var authors []string
	for r, err := range c.History(ctx, "") {
		check(t, err)
		authors = append(authors, fmt.Sprint(r.Version, r.Key, r.By != ""))
	}
	same(t, "the revisions", strings.Join(authors, " "), "2afalse 3atrue 4afalse 5bfalse 6bfalse")
	same(t, "the past", string(must(c.At(1).Get(ctx, "a"))(t).Value), `{"n":1}`)
	must(db.Commit(ctx, []hostd.Op{hostd.Undo(2, added.Version, 6)}))(t)
	same(t, "the release's export", old("export", "c"), "{\"n\":101}\n{}")
	_, err := db.Commit(ctx, []hostd.Op{hostd.Undo(4)}) // the release's increment counts as a plain change
	wantConflict(t, err, "undo_conflict")
	old("doctor")
}

func TestTheReleaseFollowsALeaderThatKeepsHistory(t *testing.T) {
	g := hostdtest.New(t)
	leader := current.join(t, g).(*currentMember)
	c := hostd.NewCollection[json.RawMessage](leader.db, "c")
	check(t, c.KeepHistory(t.Context(), hostd.Retention{}))
	follower := released.join(t, g)
	next := follower.watch()
	for range 3 {
		must(commit(follower, request{op: hostd.Incr("c", "k", "n", 1)}))(t)
		next()
	}
	must(commit(leader, request{op: hostd.Undo(2)}))(t)
	same(t, "what the release hears", string(next().Changes[0].Value), `{"n":2}`)
	for r, err := range c.History(t.Context(), "k") {
		check(t, err)
		same(t, fmt.Sprint("whether version ", r.Version, " has an author"), r.By != "", r.Version == 4)
	}
}
