package library

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

// recorded returns a collection that keeps its history.
func recorded(t *testing.T, db *hostd.DB, name string) *hostd.Collection[raw] {
	check(t, rows(db, name).KeepHistory(t.Context(), hostd.Retention{}))
	return rows(db, name)
}

// wantHistory has a line "version by key old value" for each revision.
func wantHistory(t *testing.T, c *hostd.Collection[raw], key string, want ...string) {
	t.Helper()
	text := func(value *raw) string {
		if value == nil {
			return "-"
		}
		return string(*value)
	}
	var got []string
	for r, err := range c.History(t.Context(), key) {
		check(t, err)
		got = append(got, fmt.Sprintf("%d %s %s %s %s", r.Version, r.By, r.Key, text(r.Old), text(r.Value)))
	}
	if strings.Join(got, "\n") != strings.Join(want, "\n") {
		t.Errorf("the history is\n%s\nand not\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestHistorySaysWhoChangedWhatByEveryRoute(t *testing.T) {
	eachMode(t, func(t *testing.T, g *hostdtest.Group, db *hostd.DB) {
		ctx, c := t.Context(), recorded(t, db, "c")
		ann, bo := g.Open(hostd.WithName("ann"), hostd.OneShot()), g.Open(hostd.WithName("bo"), hostd.OneShot())
		began := time.Now().Add(-time.Millisecond)
		must(ann.Commit(ctx, []hostd.Op{hostd.Put("c", "a", raw(`{"n":1}`)), hostd.Incr("c", "a", "n", 1), hostd.Put("other", "a", raw(`{}`))}))(t)
		ended := time.Now().Add(time.Millisecond)
		_, err := bo.Commit(ctx, []hostd.Op{hostd.Put("c", "refused", raw(`{}`)), hostd.Insert("c", "a", raw(`{}`))})
		wantError(t, err, hostd.ErrExists)
		must(plain(t, g.Path).Exec(`REPLACE INTO hostd_rows VALUES('c', 'outside', 1, NULL, '{}')`))(t)
		check(t, bo.Tx(ctx, func(tx *hostd.Tx) error { _, err := rows(bo, "c").In(tx).Patch(ctx, "a", raw(`{"x":1}`)); return err }))
		must(ann.Commit(ctx, []hostd.Op{hostd.Put("c", "brief", raw(`{}`)), hostd.Truncate("c")}))(t)
		wantHistory(t, c, "",
			`1 ann a - {"n":2}`, `2  outside - {}`, `2 bo a {"n":2} {"n":2,"x":1}`, `3 ann a {"n":2,"x":1} -`, `3 ann outside {} -`)
		wantHistory(t, c, "outside", `2  outside - {}`, `3 ann outside {} -`)
		if first := pull(t, c.History(ctx, "a"))(); first.Time.Before(began) || first.Time.After(ended) {
			t.Errorf("the commit between %s and %s has the time %s", began, ended, first.Time)
		}
		wantJSON(t, pull(t, c.HistoryAfter(ctx, "a", 2))().Version, `3`)

		var many []hostd.Op // enough for one statement to make several
		for i := range 60 {
			many = append(many, hostd.Put("c", fmt.Sprint(i%45), raw(fmt.Sprintf(`{"i":%d}`, i))))
		}
		must(bo.Commit(ctx, many))(t)
		wantHistory(t, c, "2", `4 bo 2 - {"i":47}`)
	})
}

func TestTheNameOfARefusedCommitGoesToNoOther(t *testing.T) {
	g := hostdtest.New(t)
	g.Spawn()
	ann, bo := g.Open(hostd.WithName("ann")), g.Open(hostd.WithName("bo"))
	c, ctx := recorded(t, ann, "c"), t.Context()
	var sent []*hostd.Pending
	for i := range 100 { // so that they share transactions
		for name, db := range map[string]*hostd.DB{"ann": ann, "bo": bo} {
			put := hostd.Put("c", fmt.Sprint(name, i), raw(`{}`))
			sent = append(sent, db.Send(ctx, []hostd.Op{put, hostd.Check("c", "none", 1)}), db.Send(ctx, []hostd.Op{put}))
		}
	}
	for _, pending := range sent {
		if _, err := pending.Wait(); !errors.Is(err, hostd.ErrVersion) {
			check(t, err)
		}
	}
	count := 0
	for r, err := range c.History(ctx, "") {
		if count++; err != nil || r.By == "" || !strings.HasPrefix(r.Key, r.By) {
			t.Fatalf("%+v, %v", r, err)
		}
	}
	wantJSON(t, count, `200`)
}

func TestQueriesOfThePastHaveAllFormsAndIgnoreIndexes(t *testing.T) {
	db := hostdtest.New(t).Open()
	ctx := t.Context()
	must(rows(db, "c").Put(ctx, "early", raw(`{"n":2,"tags":["x"]}`)))(t)
	c := recorded(t, db, "c")
	for _, fields := range []string{"n", "each(tags)"} {
		must(c.AddIndex(ctx, hostd.Index{Fields: fields}))(t)
	}
	then := must(db.Commit(ctx, []hostd.Op{hostd.Put("c", "a", raw(`{"n":3,"tags":["x"]}`)), hostd.Put("c", "b", raw(`{"n":1}`))}))(t).Version
	queries := []hostd.Query{
		{}, {Where: "'x' in tags", OrderBy: "n desc"}, {Where: "n = 1 or $key = 'a'"}, {OrderBy: "n", Limit: new(1), Offset: 1},
		{OrderBy: "n desc", Limit: new(5), After: must(c.Page(ctx, hostd.Query{OrderBy: "n desc", Limit: new(1)}))(t).Next},
		{GroupBy: "n > 1 as large", Select: "sum(n) as n"},
	}
	var pages []hostd.Page[raw]
	for _, q := range queries {
		pages = append(pages, must(c.Page(ctx, q))(t))
	}
	must(db.Commit(ctx, []hostd.Op{hostd.Delete("c", "a"), hostd.Put("c", "b", raw(`{"n":9,"tags":["x"]}`)), hostd.Put("c", "late", raw(`{"n":1}`))}))(t)
	must(c.Incr(ctx, "b", "n", 1))(t)
	for i, q := range queries {
		if got := must(c.At(then).Page(ctx, q))(t); fmt.Sprintf("%+v", got) != fmt.Sprintf("%+v", pages[i]) {
			t.Errorf("%+v gives %+v, and gave %+v", q, got, pages[i])
		}
	}
	_, err := c.At(then).Get(ctx, "late")
	wantError(t, err, hostd.ErrNotFound)
	_, err = c.At(0).Get(ctx, "early")
	wantError(t, err, hostd.ErrHistoryGone, "back to version 1")
	_, err = c.At(99).Count(ctx, "")
	wantError(t, err, hostd.ErrInvalid, "no version 99")
	_, err = rows(db, "other").At(then).Count(ctx, "")
	wantError(t, err, hostd.ErrHistoryGone, "keeps no history")
	wantJSON(t, must(c.Count(ctx, "n = 10"))(t), `1`) // the connection is back in the present
}

func historyOf(t *testing.T, db *hostd.DB) hostd.HistoryInfo {
	return must(db.Histories(t.Context()))(t)[0]
}

func TestAHistoryDropsWholeCommitsToStayWithinItsSize(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		const limit = 20_000
		ctx, c, other := t.Context(), rows(db, "c"), recorded(t, db, "other")
		check(t, c.KeepHistory(ctx, hostd.Retention{Bytes: limit}))
		check(t, c.KeepHistory(ctx, hostd.Retention{Age: time.Hour}))
		must(other.Put(ctx, "k", raw(`{}`)))(t)
		for version := 2; version <= 40; version++ {
			value := raw(fmt.Sprintf(`{"v":%d,"text":%q}`, version, strings.Repeat("é", 400)))
			must(db.Commit(ctx, []hostd.Op{hostd.Put("c", "a", value), hostd.Put("c", "b", value), hostd.Put("c", "c", value)}))(t)
			if info := historyOf(t, db); info.Bytes > limit || version > 10 && info.Bytes < limit*3/4 {
				t.Fatalf("after version %d the history is %+v", version, info)
			}
		}
		info := historyOf(t, db)
		wantJSON(t, []int64{info.MaxBytes, info.MaxAgeMs}, `[20000,3600000]`)
		wantJSON(t, must(c.At(info.Since).Count(ctx, "v = ?", info.Since))(t), `3`)
		wantJSON(t, pull(t, c.History(ctx, "a"))().Version, fmt.Sprint(info.Since+1))
		_, err := c.At(info.Since-1).Get(ctx, "a")
		wantError(t, err, hostd.ErrHistoryGone)
		_, err = db.Commit(ctx, []hostd.Op{hostd.Undo(info.Since)})
		wantError(t, err, hostd.ErrHistoryGone, "no longer")
		must(db.Commit(ctx, []hostd.Op{hostd.Undo(1)}))(t) // the other's is older, and stays

		check(t, c.KeepHistory(ctx, hostd.Retention{Bytes: 1}))
		wantJSON(t, historyOf(t, db), `{"collection":"c","since":40,"bytes":0,"maxAgeMs":3600000,"maxBytes":1}`)
	})
}

func TestAHistoryAgesWithNoFurtherWrite(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		ctx, c := t.Context(), rows(db, "c")
		check(t, c.KeepHistory(ctx, hostd.Retention{Age: 100 * time.Millisecond}))
		must(c.Put(ctx, "a", raw(`{}`)))(t)
		eventually(t, "the commit is pruned", func() bool { return historyOf(t, db).Since == 1 })
		wantHistory(t, c, "")
		must(c.At(1).Get(ctx, "a"))(t)
		wantJSON(t, must(db.Version(ctx))(t), `1`)
	})
}

func TestPurgingAndDroppingAHistory(t *testing.T) {
	eachMode(t, func(t *testing.T, g *hostdtest.Group, _ *hostd.DB) {
		db := g.Open(hostd.WithName("ann"), hostd.OneShot())
		ctx, c := t.Context(), recorded(t, db, "c")
		must(c.Put(ctx, "secret", raw(`{"pin":1234}`)))(t)
		must(c.Put(ctx, "plain", raw(`{}`)))(t)
		must(c.Truncate(ctx))(t)
		check(t, c.PurgeHistory(ctx, "secret"))
		check(t, c.PurgeHistory(ctx, "never written"))
		wantHistory(t, c, "", `2 ann plain - {}`, `3 ann plain {} -`)
		must(c.At(2).Get(ctx, "plain"))(t)
		_, err := c.At(2).Get(ctx, "secret")
		wantError(t, err, hostd.ErrHistoryGone, "purged")
		_, err = c.At(2).Count(ctx, "")
		wantError(t, err, hostd.ErrHistoryGone, "purged")
		for _, version := range []int64{1, 3} {
			_, err = db.Commit(ctx, []hostd.Op{hostd.Undo(version)})
			wantError(t, err, hostd.ErrHistoryGone, "purged")
		}
		must(c.Put(ctx, "secret", raw(`{}`)))(t)
		wantJSON(t, must(c.At(3).Count(ctx, ""))(t), `0`)
		must(db.Commit(ctx, []hostd.Op{hostd.Undo(4)}))(t)
		wantJSON(t, must(c.At(0).Count(ctx, ""))(t), `0`) // it did not exist yet

		check(t, c.PurgeHistory(ctx, ""))
		wantJSON(t, historyOf(t, db), `{"collection":"c","since":5,"bytes":0,"maxAgeMs":2592000000,"maxBytes":268435456}`)
		must(c.Put(ctx, "a", raw(`{}`)))(t)
		wantHistory(t, c, "", `6 ann a - {}`)

		check(t, c.DropHistory(ctx))
		check(t, c.DropHistory(ctx))
		must(c.Put(ctx, "b", raw(`{}`)))(t)
		wantError(t, c.PurgeHistory(ctx, ""), hostd.ErrHistoryGone, "keeps no history")
		wantJSON(t, scalar(t, db.SQL(), `SELECT count(*) + (SELECT count(*) FROM hostd_history) FROM sqlite_schema WHERE type = 'trigger'`), `"0"`)
		recorded(t, db, "c")
		_, err = c.At(6).Get(ctx, "b")
		wantError(t, err, hostd.ErrHistoryGone)
		must(c.Delete(ctx, "b"))(t)
		wantHistory(t, c, "", `8 ann b {} -`)
	})
}

func TestPurgingALaterRowLeavesTheEarlierPastWhole(t *testing.T) {
	db := hostdtest.New(t).Open()
	c, commit := recorded(t, db, "c"), committer(t, db)
	commit(hostd.Put("c", "a", raw(`{}`)))
	truncated := commit(hostd.Truncate("c"))
	created := commit(hostd.Put("c", "secret", raw(`{"pin":1}`)))
	commit(hostd.Put("c", "secret", raw(`{}`)))
	for range 2 {
		check(t, c.PurgeHistory(t.Context(), "secret"))
	}
	wantHistory(t, c, "secret")
	wantJSON(t, must(c.At(1).Page(t.Context(), hostd.Query{}))(t).Rows, `[{"key":"a","value":{},"version":1}]`)
	_, err := db.Commit(t.Context(), []hostd.Op{hostd.Undo(created)})
	wantError(t, err, hostd.ErrHistoryGone, "purged")
	commit(hostd.Undo(truncated))
	wantRows(t, c, `a{} secret{}`)
}
