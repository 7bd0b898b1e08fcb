package library

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

func wantRows(t *testing.T, c *hostd.Collection[raw], want string) {
	t.Helper()
	var got []string
	for row, err := range c.All(t.Context()) {
		check(t, err)
		got = append(got, row.Key+string(row.Value)+string(row.Meta))
	}
	if strings.Join(got, " ") != want {
		t.Errorf("the rows are %s, not %s", strings.Join(got, " "), want)
	}
}

// committer returns a function that commits ops and gives their version.
func committer(t *testing.T, db *hostd.DB) func(ops ...hostd.Op) int64 {
	return func(ops ...hostd.Op) int64 {
		t.Helper()
		return must(db.Commit(t.Context(), ops))(t).Version
	}
}

func TestAnUndoLeavesLaterChangesAndIsACommitLikeAnyOther(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		ctx, c, commit := within(t, time.Minute), recorded(t, db, "c"), committer(t, db)
		commit(hostd.Put("c", "a", raw(`{"title":"milk","n":1}`)), hostd.Put("c", "gone", raw(`{"big":12345678901234567890}`)), hostd.SetRowMeta("c", "gone", 7))
		version := commit(hostd.Patch("c", "a", raw(`{"title":"tea"}`)), hostd.Incr("c", "a", "n", 2), hostd.Incr("c", "a", "n", 3),
			hostd.Delete("c", "gone"), hostd.Insert("c", "new", raw(`{}`)))
		head := commit(hostd.Incr("c", "a", "n", 10), hostd.Patch("c", "a", raw(`{"done":true}`)))
		heard := pull(t, db.Watch(ctx, hostd.Since(head)))

		preview := must(db.PreviewUndo(ctx, hostd.Undo(version)))(t)
		wantJSON(t, must(db.Version(ctx))(t), fmt.Sprint(head))
		receipt := must(db.Commit(ctx, []hostd.Op{hostd.Undo(version, version)}, hostd.WithID("once")))(t)
		wantJSON(t, receipt.Results, `[{"rows":3}]`)
		if changes := heard().Changes; preview.Rows != 3 || fmt.Sprintf("%s", changes) != fmt.Sprintf("%s", preview.Changes) {
			t.Errorf("the preview was %+v, and watchers heard %s", preview, changes)
		}
		wantJSON(t, must(db.Commit(ctx, []hostd.Op{hostd.Undo(version)}, hostd.WithID("once")))(t).Duplicate, `true`)
		_, err := db.Commit(ctx, []hostd.Op{hostd.Undo(head)}, hostd.WithID("once"))
		wantError(t, err, hostd.ErrConflict, "once")
		wantRows(t, c, `a{"title":"milk","n":11,"done":true} gone{"big":12345678901234567890}7`)

		commit(hostd.Incr("c", "a", "n", 100))
		commit(hostd.Undo(receipt.Version))
		wantRows(t, c, `a{"title":"tea","n":116,"done":true} new{}`)
	})
}

func TestAConflictListsItsFieldsAndWritesNothing(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		ctx, c, commit := t.Context(), recorded(t, db, "c"), committer(t, db)
		commit(hostd.Put("c", "a", raw(`{"x":1,"y":1,"z":1}`)), hostd.Put("c", "b", raw(`{}`)))
		op := hostd.Undo(commit(hostd.Put("c", "a", raw(`{"x":2,"y":2,"z":2}`)), hostd.Delete("c", "b"), hostd.Put("c", "c", raw(`{}`))))
		commit(hostd.Patch("c", "a", raw(`{"x":3,"z":3}`)), hostd.Put("c", "b", raw(`{"again":true}`)))
		const unchanged = `a{"x":3,"y":2,"z":3} b{"again":true} c{}`
		_, err := db.Commit(ctx, []hostd.Op{hostd.Put("c", "beside", raw(`{}`)), op})
		wantError(t, err, hostd.ErrUndoConflict, `row "a" in "c" was changed in "x", "z"`, `row "b" in "c" was created again`)
		_, err = db.PreviewUndo(ctx, op)
		wantError(t, err, hostd.ErrUndoConflict)
		wantRows(t, c, unchanged)

		op.Partial = true
		receipt := must(db.Commit(ctx, []hostd.Op{op}))(t)
		wantJSON(t, receipt.Results, `[{"rows":2,"conflicts":[{"version":2,"collection":"c","key":"b","row":"created"},`+
			`{"version":2,"collection":"c","key":"a","row":"changed","fields":["x","z"]}]}]`)
		wantRows(t, c, `a{"x":3,"y":1,"z":3} b{"again":true}`)
		commit(hostd.Undo(receipt.Version))
		wantRows(t, c, unchanged)
		op.Partial, op.Force = false, true
		commit(op)
		wantRows(t, c, `a{"x":1,"y":1,"z":1} b{}`)
	})
}

func TestWhatCannotBeUndoneSaysWhy(t *testing.T) {
	db := hostdtest.New(t).Open()
	ctx, commit, put := t.Context(), committer(t, db), hostd.Put("c", "k", raw(`{}`))
	refused := func(version int64, kind error, why string) {
		t.Helper()
		op := hostd.Undo(version)
		op.Force = true
		_, err := db.Commit(ctx, []hostd.Op{op})
		wantError(t, err, kind, why)
	}
	early := commit(put)
	c := recorded(t, db, "c")
	refused(early, hostd.ErrIrreversible, "only since version 1")
	refused(commit(put, hostd.SQL(`CREATE TABLE t(v)`)), hostd.ErrIrreversible, "SQL")
	refused(commit(put, hostd.Put("other", "k", raw(`{}`))), hostd.ErrIrreversible, `"other", which keeps no history`)
	refused(commit(put, hostd.SetMeta("c", "cursor", 1)), hostd.ErrIrreversible, "metadata")
	refused(commit(put, hostd.Op{Kind: hostd.OpEnqueue, Queue: "mail", Value: raw(`1`)}), hostd.ErrIrreversible, `"mail"`)
	refused(99, hostd.ErrNotFound, "no commit 99")
	refused(0, hostd.ErrInvalid, "1 or more")
	wantError(t, hostd.Validate([]hostd.Op{hostd.Undo()}), hostd.ErrInvalid, "versions")
	wantError(t, hostd.Validate([]hostd.Op{hostd.Undo(make([]int64, 1025)...)}), hostd.ErrInvalid, "1,024")
	wantError(t, hostd.Validate([]hostd.Op{{Kind: hostd.OpUndo, Versions: []int64{1}, Force: true, Partial: true}}), hostd.ErrInvalid, "either")

	for _, schema := range []int64{1, 2} {
		before := commit(put)
		must(c.Migrate(ctx, schema, func(context.Context, int64) ([]hostd.Op, error) { return []hostd.Op{hostd.Incr("c", "k", "v", 1)}, nil }))(t)
		refused(before, hostd.ErrIrreversible, "migrated")
		refused(before+1, hostd.ErrIrreversible, "migration")
		commit(hostd.Undo(commit(put)))
		wantRows(t, c, `k{"v":1}`)
	}
}

func TestAnUndoNeedsTheLogAndTheSchemaAndTheTerm(t *testing.T) {
	eachMode(t, func(t *testing.T, g *hostdtest.Group, db *hostd.DB) {
		ctx, c, commit := t.Context(), recorded(t, db, "c"), committer(t, db)
		outdated := g.Open(hostd.OneShot(), hostd.WithSettings(hostd.Settings{LogCommits: 3}))
		must(rows(outdated, "c").Migrate(ctx, 1, nil))(t)
		must(c.Migrate(ctx, 2, nil))(t)
		first := commit(hostd.Incr("c", "k", "n", 1))
		_, err := outdated.Commit(ctx, []hostd.Op{hostd.Undo(first)})
		wantError(t, err, hostd.ErrSchema)
		_, err = db.Commit(ctx, []hostd.Op{hostd.Undo(first)}, hostd.IfSchema(1))
		wantError(t, err, hostd.ErrSchema)

		for range 2 {
			check(t, db.Lead(ctx, "poll", func(context.Context, int64) error { return nil }))
		}
		deposed := hostd.WithFence(ctx, g.Path, "poll", 1)
		_, err = db.Commit(deposed, []hostd.Op{hostd.Undo(first)})
		wantError(t, err, hostd.ErrFenced)
		wantError(t, c.PurgeHistory(deposed, ""), hostd.ErrFenced)

		for range 5 {
			commit(hostd.Incr("c", "k", "n", 1))
		}
		_, err = db.Commit(ctx, []hostd.Op{hostd.Undo(first)})
		wantError(t, err, hostd.ErrHistoryGone, "left the log")
		wantJSON(t, must(c.At(first).Get(ctx, "k"))(t).Value, `{"n":1}`)
	})
}

func TestAGroupOf1024IsUndoneAndRedone(t *testing.T) {
	db := hostdtest.New(t).Open()
	c, commit := recorded(t, db, "c"), committer(t, db)
	commit(hostd.Put("c", "k", raw(`{"n":0,"last":-1}`)))
	var versions []int64
	for i := range 1024 {
		db.Send(t.Context(), []hostd.Op{hostd.Incr("c", "k", "n", 1), hostd.Patch("c", "k", raw(fmt.Sprintf(`{"last":%d}`, i)))})
		versions = append(versions, int64(i+2))
	}
	commit(hostd.Incr("c", "k", "n", 5))
	given := slices.Concat(versions[500:], versions[:500])
	undo := commit(hostd.Undo(given...))
	wantRows(t, c, `k{"n":5,"last":-1}`)
	wantJSON(t, len(pull(t, db.Changes(t.Context(), undo-1))().Changes), `2`) // one increment and one patch
	wantJSON(t, given[0], `502`)                                              // the caller's list is not sorted for it
	commit(hostd.Incr("c", "k", "n", 1))
	commit(hostd.Undo(undo))
	wantRows(t, c, `k{"n":1030,"last":1023}`)
}

func TestAnUndoKeepsIndexesTrue(t *testing.T) {
	db := hostdtest.New(t).Open()
	ctx, c, commit := t.Context(), recorded(t, db, "c"), committer(t, db)
	must(c.AddIndex(ctx, hostd.Index{Fields: "mail", Unique: true}))(t)
	must(c.AddIndex(ctx, hostd.Index{Fields: "each(tags)"}))(t)
	commit(hostd.Put("c", "a", raw(`{"mail":"w","tags":[1]}`)), hostd.Put("c", "b", raw(`{"mail":"x"}`)))
	commit(hostd.Undo(commit(hostd.Unset("c", "a", "tags"), hostd.Patch("c", "b", raw(`{"mail":"y"}`)), hostd.Patch("c", "a", raw(`{"mail":"x"}`)))))
	commit(hostd.Undo(commit(hostd.Truncate("c"), hostd.Put("c", "new", raw(`{"mail":"w"}`)))))
	wantRows(t, c, `a{"mail":"w","tags":[1]} b{"mail":"x"}`)
	wantJSON(t, must(c.Count(ctx, "1 in tags"))(t), `1`)

	mail := func(key, mail string) hostd.Op { return hostd.Patch("c", key, map[string]string{"mail": mail}) }
	commit(hostd.SetRowMeta("c", "b", 1))
	commit(hostd.Undo(commit(mail("a", "aside"), mail("b", "w"), mail("a", "x"))))
	wantRows(t, c, `a{"mail":"w","tags":[1]} b{"mail":"x"}1`)

	op := hostd.Undo(commit(mail("a", "v"), hostd.Delete("c", "b")))
	commit(mail("rival", "w"))
	_, err := db.Commit(ctx, []hostd.Op{op})
	wantError(t, err, hostd.ErrUndoConflict, `a unique index refuses row "a"`)
	op.Force = true
	_, err = db.Commit(ctx, []hostd.Op{op})
	wantError(t, err, hostd.ErrConflict, "unique")
	op.Force, op.Partial = false, true
	commit(op)
	wantRows(t, c, `a{"mail":"v","tags":[1]} b{"mail":"x"}1 rival{"mail":"w"}`)
}

func TestAnUndoRestoresAnExpiryAndRevivesNoExpiredRow(t *testing.T) {
	db := hostdtest.New(t).Open()
	ctx, c, commit := t.Context(), recorded(t, db, "c"), committer(t, db)
	expiry := func() string {
		return scalar(t, db.SQL(), `SELECT ifnull(max(at), 'none') FROM hostd_expiry JOIN hostd_rows USING(collection, key, version)`)
	}
	must(c.Put(ctx, "k", raw(`{}`), hostd.WithTTL(time.Hour)))(t)
	inAnHour, later := expiry(), hostd.Patch("c", "k", raw(`{}`))
	later.TTLMs = new(int64(9e6))
	for _, ops := range [][]hostd.Op{
		{hostd.Delete("c", "k")}, {hostd.Truncate("c")}, {hostd.DeleteWhere("c", "true")}, {hostd.Put("c", "k", raw(`{"n":1}`))},
		{hostd.Incr("c", "k", "n", 1)}, {later}, {hostd.SetRowMeta("c", "k", 1), hostd.Delete("c", "k")},
	} {
		version := commit(ops...)
		left := expiry()
		undo := commit(hostd.Undo(version))
		if wantRows(t, c, `k{}`); expiry() != inAnHour {
			t.Errorf("after the undo of %+v the expiry is %s", ops, expiry())
		}
		redo := commit(hostd.Undo(undo))
		if expiry() != left {
			t.Errorf("after the redo of %+v the expiry is %s", ops, expiry())
		}
		commit(hostd.Undo(redo))
	}

	heard := pull(t, db.Watch(within(t, time.Minute), hostd.Since(must(c.Patch(ctx, "k", raw(`{}`), hostd.WithTTL(time.Millisecond)))(t).Version)))
	_, err := db.Commit(ctx, []hostd.Op{hostd.Undo(heard().Version)})
	wantError(t, err, hostd.ErrIrreversible, "expired")
}

func TestAnUndoLeavesTheWritesOfAnotherProgram(t *testing.T) {
	g := hostdtest.New(t)
	db := g.Open()
	c, commit := recorded(t, db, "c"), committer(t, db)
	must(plain(t, g.Path).Exec(`INSERT INTO hostd_rows VALUES('c', 'outside', 1, NULL, '{ "n": 1 }')`))(t)
	commit(hostd.Undo(commit(hostd.Put("c", "k", raw(`{}`)))))
	commit(hostd.Undo(commit(hostd.Delete("c", "outside"))))
	wantRows(t, c, `outside{"n":1}`)

	must(plain(t, g.Path).Exec(`UPDATE hostd_rows SET value = '{"n":99}'`))(t)
	patched := commit(hostd.Patch("c", "outside", raw(`{"x":1}`)), hostd.Put("c", "gone", raw(`{}`)))
	wantJSON(t, must(c.At(patched-1).Page(t.Context(), hostd.Query{}))(t).Rows[0].Value, `{"n":1}`)
	must(plain(t, g.Path).Exec(`DELETE FROM hostd_rows WHERE key = 'gone'`))(t)
	commit(hostd.Undo(commit(hostd.Truncate("c"))))
	op := hostd.Undo(patched)
	op.Partial = true
	commit(op)
	wantRows(t, c, `outside{"n":99}`)
}

func TestARedoAddsBackAnIncrementThatHadCreatedItsField(t *testing.T) {
	db := hostdtest.New(t).Open()
	c, commit := recorded(t, db, "c"), committer(t, db)
	commit(hostd.Put("c", "field", raw(`{}`)))
	undo := commit(hostd.Undo(commit(hostd.Incr("c", "field", "n", 5), hostd.Incr("c", "row", "n", 5))))
	wantRows(t, c, `field{}`)
	commit(hostd.Incr("c", "field", "n", 1), hostd.Incr("c", "row", "n", 1))
	commit(hostd.Undo(undo))
	wantRows(t, c, `field{"n":6} row{"n":6}`)
}

func TestAPreviewEndsAtItsDeadline(t *testing.T) {
	g := hostdtest.New(t)
	db := g.Open()
	recorded(t, db, "c")
	var puts []hostd.Op
	for i := range 200 {
		puts = append(puts, hostd.Put("c", fmt.Sprint(i), raw(`{}`)))
	}
	version := committer(t, db)(puts...)
	must(plain(t, g.Path).Exec(`CREATE TABLE numbers AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 1000) SELECT i FROM n;
		CREATE TRIGGER slow BEFORE DELETE ON hostd_rows BEGIN SELECT sum(a.i) FROM numbers a, numbers; END`))(t)
	_, err := db.PreviewUndo(within(t, 100*time.Millisecond), hostd.Undo(version))
	wantError(t, err, hostd.ErrTimeout)
}
