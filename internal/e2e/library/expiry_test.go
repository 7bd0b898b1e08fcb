package library

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

// expiries lists the keys whose expiry holds.
func expiries(t *testing.T, db *hostd.DB) (keys string) {
	t.Helper()
	check(t, db.SQL().QueryRow(`SELECT ifnull(group_concat(key, ' ' ORDER BY key), '') FROM hostd_expiry JOIN hostd_rows USING(collection, key, version)`).Scan(&keys))
	return keys
}

// A member that is about to exit deletes nothing before it does, so the rows are still in the file.
func TestAnExpiredRowIsMissingToEveryReadAndConditionBeforeItIsDeleted(t *testing.T) {
	g := hostdtest.New(t)
	db := g.Open(hostd.OneShot())
	ctx, c := t.Context(), rows(db, "c")
	must(c.AddIndex(ctx, hostd.Index{Fields: "n"}))(t)
	must(c.AddIndex(ctx, hostd.Index{Fields: "each(tags)"}))(t)
	for _, key := range []string{"get", "incr", "insert", "patch", "put", "stays", "version"} {
		must(c.Put(ctx, key, raw(`{"n":1,"tags":["x"]}`), hostd.WithTTL(time.Hour)))(t)
		must(db.Commit(ctx, []hostd.Op{hostd.SetRowMeta("c", key, 1)}))(t)
	}
	must(plain(t, g.Path).Exec(`UPDATE hostd_expiry SET at = at - 3600000 WHERE key != 'stays'`))(t)

	_, err := c.Get(ctx, "get")
	wantError(t, err, hostd.ErrNotFound)
	for _, where := range []string{"", "n = 1", "'x' in tags", "n + 0 = 1", "$key >= 'a'", "n = 1 or n = 2"} {
		wantJSON(t, keysOf(must(c.Page(ctx, hostd.Query{Where: where, Limit: new(1)}))(t).Rows), `"stays"`)
		wantJSON(t, must(c.Count(ctx, where))(t), `1`)
	}
	wantJSON(t, pull(t, c.All(ctx))().Key, `"stays"`)
	wantJSON(t, pull(t, c.Live(ctx, hostd.Query{Select: "count()"}))().Rows[0].Value, `{"count":1}`)
	wantJSON(t, must(db.Collections(ctx))(t)[0].Rows, `1`)
	var visible, stored int
	check(t, plain(t, g.Path).QueryRow(`SELECT (SELECT count(*) FROM hostd_documents), count(*) FROM hostd_rows`).Scan(&visible, &stored))
	wantJSON(t, []int{visible, stored}, `[1,7]`)

	_, err = c.Patch(ctx, "patch", raw(`{}`), hostd.IfExists())
	wantError(t, err, hostd.ErrConflict, "does not exist")
	wantJSON(t, len(must(c.UpdateQuery(ctx, hostd.Query{Where: "true"}, raw(`{"n":2}`)))(t)), `1`)
	must(c.Insert(ctx, "insert", raw(`{}`)))(t)
	must(c.Patch(ctx, "patch", raw(`{}`)))(t)
	must(c.Put(ctx, "put", raw(`{}`)))(t)
	must(c.Put(ctx, "version", raw(`{}`), hostd.IfVersion(0)))(t)
	wantJSON(t, must(c.Incr(ctx, "incr", "n", 5))(t).Results, `[5]`)
	for _, key := range []string{"insert", "patch", "put", "version"} {
		if row := must(c.Get(ctx, key))(t); string(row.Value) != `{}` || row.Meta != nil {
			t.Errorf("%s has something of the expired row: %+v", key, row)
		}
	}
	wantJSON(t, expiries(t, db), `"get stays"`)
	check(t, db.Close())
	wantJSON(t, expiries(t, g.Open(hostd.ReadOnly())), `"stays"`)
}

func TestAnExpiredRowIsInNoUniqueIndexsWay(t *testing.T) {
	g := hostdtest.New(t)
	ctx, c := t.Context(), rows(g.Open(hostd.OneShot()), "c")
	putExpired := func(key, doc string) {
		must(c.Put(ctx, key, raw(doc), hostd.WithTTL(time.Hour)))(t)
		must(plain(t, g.Path).Exec(`UPDATE hostd_expiry SET at = 1`))(t)
	}
	must(c.Put(ctx, "a", raw(`{"name":"x"}`)))(t)
	putExpired("b", `{"name":"x"}`)
	must(c.AddIndex(ctx, hostd.Index{Fields: "name", Unique: true}))(t)
	putExpired("c", `{"name":"y"}`)
	_, err := c.Put(ctx, "d", raw(`{"name":"x"}`))
	wantError(t, err, hostd.ErrUnique)
	must(c.Put(ctx, "d", raw(`{"name":"y"}`)))(t)
	wantJSON(t, allKeys(t, c), `"a d"`)
}

func TestARowThatATransactionHasReadDoesNotExpireUnderIt(t *testing.T) {
	db := hostdtest.New(t).Open(hostd.OneShot())
	ctx, outside := t.Context(), rows(db, "c")
	for ttl, read := 50*time.Millisecond, false; !read; ttl *= 2 { // again if it expired before the transaction began
		must(outside.Put(ctx, "a", raw(`{"n":1}`), hostd.WithTTL(ttl)))(t)
		check(t, db.Tx(ctx, func(tx *hostd.Tx) error {
			c := outside.In(tx)
			if _, err := c.Get(ctx, "a"); errors.Is(err, hostd.ErrNotFound) {
				return nil
			}
			read = true
			eventually(t, "it expired", func() bool { _, err := outside.Get(ctx, "a"); return err != nil })
			must(c.Incr(ctx, "a", "n", 1))(t)
			wantJSON(t, must(c.Get(ctx, "a"))(t).Value, `{"n":2}`)
			wantJSON(t, must(c.Count(ctx, ""))(t), `1`)
			return nil
		}))
	}
	wantJSON(t, allKeys(t, outside), `""`)
}

func TestOnlyAPutClearsAnExpiry(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		expiring := func(key string) hostd.Op {
			op := hostd.Put("c", key, raw(`{}`))
			op.TTLMs = new(int64(3_600_000))
			return op
		}
		later := []hostd.Op{
			hostd.Put("c", "put", raw(`{}`)), hostd.Delete("c", "again"), hostd.Patch("c", "again", raw(`{}`)), hostd.Patch("c", "patch", raw(`{}`)),
			hostd.Incr("c", "incr", "n", 1), hostd.SetRowMeta("c", "meta", 1), hostd.UpdateQuery("c", hostd.Query{Where: "$key = 'update'"}, raw(`{}`)),
		}
		first := []hostd.Op{expiring("put"), expiring("again"), expiring("patch"), expiring("incr"), expiring("meta"), expiring("update")}
		must(db.Commit(t.Context(), append(first, later...)))(t)
		wantJSON(t, expiries(t, db), `"incr meta patch update"`)
		must(db.Commit(t.Context(), first))(t)
		for _, op := range later {
			must(db.Commit(t.Context(), []hostd.Op{op}))(t)
		}
		wantJSON(t, expiries(t, db), `"incr meta patch update"`)
		must(db.Commit(t.Context(), []hostd.Op{expiring("a"), hostd.Truncate("c"), hostd.Patch("c", "a", raw(`{}`))}))(t)
		wantJSON(t, expiries(t, db), `""`)
	})
}

func TestWatchersAndLiveQueriesHearOfExpiry(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		ctx, c := within(t, time.Minute), rows(db, "c")
		commits, updates := pull(t, db.Watch(ctx)), pull(t, c.Live(ctx, hostd.Query{}))
		updates()
		must(c.Put(ctx, "late", raw(`{}`), hostd.WithTTL(time.Hour)))(t)
		must(c.Put(ctx, "soon", raw(`{}`), hostd.WithTTL(50*time.Millisecond)))(t)
		for range 2 {
			commits()
			updates()
		}
		wantJSON(t, commits().Changes, `[{"collection":"c","key":"soon","op":"delete"}]`)
		wantJSON(t, updates().Diffs[0].Kind, `"left"`)
	})
}

func TestRowsExpireWhenTheLeaderIsKilledOrStoppedOrOnlyAReaderIsOpen(t *testing.T) {
	for _, fate := range []string{"killed", "stopped", "gone"} {
		t.Run(fate, func(t *testing.T) {
			t.Parallel()
			g := hostdtest.New(t)
			leader, ctx := g.Spawn(), within(t, time.Minute)
			var options []hostd.Option
			if fate == "gone" {
				options = []hostd.Option{hostd.ReadOnly(), hostd.DeletingExpired()}
			}
			commits := pull(t, g.Open(options...).Watch(ctx))
			op := hostd.Put("c", "k", raw(`{}`))
			op.TTLMs = new(int64(300))
			must(leader.Commit(ctx, op))(t)
			if fate == "stopped" {
				check(t, stopOutsideReads(leader, g.Path))
				defer leader.Continue()
			} else {
				leader.Kill()
			}
			commits()
			wantJSON(t, commits().Changes, `[{"collection":"c","key":"k","op":"delete"}]`)
		})
	}
}

func TestARejectedCommitLeavesNoTraceOfTheTablesThatItMade(t *testing.T) {
	db := hostdtest.New(t).Open()
	ctx, c := t.Context(), rows(db, "c")
	expiring := hostd.Put("c", "a", raw(`{"n":1}`))
	expiring.TTLMs = new(int64(3_600_000))
	ops := []hostd.Op{expiring, hostd.AddIndex("c", hostd.Index{Fields: "n"}), hostd.DeleteWhere("c", "n = 2")}
	_, err := db.Commit(ctx, append(ops, hostd.Check("c", "a", 9)))
	wantError(t, err, hostd.ErrVersion)
	must(c.Put(ctx, "b", raw(`{"n":1}`)))(t)
	must(db.Commit(ctx, ops))(t)
	wantJSON(t, must(c.Count(ctx, "n = 1"))(t), `2`)

	path := filepath.Join(t.TempDir(), "backup.db")
	must(db.Backup(ctx, path))(t)
	restored := must(hostd.Open(ctx, path))(t)
	defer restored.Close()
	wantJSON(t, expiries(t, restored), `"a"`)
}
