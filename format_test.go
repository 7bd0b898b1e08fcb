package hostd_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

// testdata/format1.db is a backup, made by the first release, of a database
// that uses every feature. Every later release must pass this test as it stands.
func TestFormat1OpensWhole(t *testing.T) {
	g, ctx := hostdtest.New(t), t.Context()
	check(t, os.WriteFile(g.Path, must(os.ReadFile("testdata/format1.db"))(t), 0o600))
	db := g.Open()
	users := rows(db, "users")

	t.Run("rows and metadata", func(t *testing.T) {
		wantJSON(t, must(db.Collections(ctx))(t), `[{"name":"counts","rows":1},{"name":"fed","rows":1},{"name":"todos","rows":2},{"name":"users","rows":2}]`)
		wantJSON(t, must(users.Get(ctx, "ann"))(t), `{"key":"ann","value":{"email":"a@x","age":30,"big":123456789012345678901234567890,"s":"\u00e9\u0000😀"},"version":1,"meta":"vip"}`)
		wantJSON(t, must(users.Meta(ctx))(t), `{"owner":"sales"}`)
		wantJSON(t, must(users.Schema(ctx))(t), `2`)
		wantJSON(t, must(db.Settings(ctx))(t), `{"Durability":"normal","LogCommits":5000,"LogBytes":67108864,"Receipts":6307200000000000000}`)
	})
	t.Run("log", func(t *testing.T) {
		var changes []int
		for commit, err := range db.Changes(ctx, 0) {
			check(t, err)
			changes = append(changes, len(commit.Changes))
		}
		wantJSON(t, changes, `[8,0,0,1,1,1,2,2,1,1,1,1,1]`)
	})
	t.Run("receipts and SQL", func(t *testing.T) {
		again := db.Send(ctx, []hostd.Op{hostd.SQL(`INSERT INTO notes VALUES(?) RETURNING body`, []byte{0, 255})}, hostd.WithID("sql"))
		wantJSON(t, must(again.Wait())(t), `{"id":"sql","version":6,"duplicate":true,"results":[{"changes":1,"rows":[{"body":{"blob":"AP8="}}]}]}`)
		wantJSON(t, must(db.Receipt(ctx, "chosen"))(t).Results, `[null,null,null,null,null,null,5,null,null]`)
		wantJSON(t, must(db.Receipt(ctx, "7f3f52db26bc7435-000000000006"))(t).Version, `8`)
		_, err := db.Receipt(ctx, "rejected")
		wantError(t, err, hostd.ErrConflict, "already exists")
		wantJSON(t, scalar(t, db.SQL(), `SELECT hex(body) || user_version FROM notes, pragma_user_version`), `"00FF7"`)
	})
	t.Run("indexes", func(t *testing.T) {
		adults := hostd.Query{Where: "age > 18", OrderBy: "age desc, email"}
		if plan := must(users.Explain(ctx, adults))(t); plan.Index == nil || len(must(users.Page(ctx, adults))(t).Rows) != 2 {
			t.Errorf("the plan is %+v", plan)
		}
		wantJSON(t, must(users.AddIndex(ctx, hostd.Index{Fields: "email", Unique: true}))(t), `false`)
		_, err := users.Put(ctx, "twin", raw(`{"email":"a@x"}`))
		wantError(t, err, hostd.ErrUnique)
	})
	t.Run("roles and sources", func(t *testing.T) {
		status := must(db.Status(ctx))(t)
		source := status.Sources[0]
		wantJSON(t, []any{status.Leader.Term, source.Collection, source.Schema, source.Epoch}, `[3,"fed",3,1]`)
		wantJSON(t, must(rows(db, "fed").Meta(ctx))(t), `{"cursor":"page-2"}`)
		_, err := users.Delete(hostd.WithFence(ctx, g.Path, "poll", 1), "bo")
		wantError(t, err, hostd.ErrFenced)
	})
	t.Run("sync", func(t *testing.T) {
		scope := must(db.SyncStatus(ctx))(t)[0]
		wantJSON(t, []any{scope.Collections, scope.Cursor, scope.Pending, scope.Blocked, scope.KeptAside}, `[["todos"],3,1,1,1]`)
		var outbox []string
		for entry, err := range db.Outbox(ctx, "") {
			check(t, err)
			outbox = append(outbox, fmt.Sprint(entry.ID, " ", entry.State, " ", len(entry.Ops)))
		}
		wantJSON(t, outbox, `["blocked blocked 1","pending pending 1"]`)
		wantError(t, db.WaitConfirmed(ctx, 11), hostd.ErrDiscarded)
		must(db.DiscardOutbox(ctx, hostd.OutboxSelection{Blocked: true}))(t)
		wantJSON(t, must(rows(db, "todos").Get(ctx, "clash"))(t).Value, `{"by":"them"}`)
	})
}
