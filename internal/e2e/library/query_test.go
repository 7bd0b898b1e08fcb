package library

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
	"github.com/hostd/hostd/internal/query"
)

func keysOf[T any](rows []hostd.Row[T]) string {
	var keys []string
	for _, row := range rows {
		keys = append(keys, row.Key)
	}
	return strings.Join(keys, " ")
}

// putAges stores rows a, b, c and so on.
func putAges(t *testing.T, db *hostd.DB, ages ...int) {
	var ops []hostd.Op
	for i, age := range ages {
		ops = append(ops, hostd.Put("c", string(rune('a'+i)), map[string]int{"age": age}))
	}
	must(db.Commit(t.Context(), ops))(t)
}

func TestQueryStreamsTypedRowsAndNamesBadFilters(t *testing.T) {
	db := hostdtest.New(t).Open()
	putAges(t, db, 30, 20, 40, 30)
	c := hostd.NewCollection[struct{ Age int }](db, "c")
	var got []string
	for row, err := range c.Query(t.Context(), hostd.Query{Where: "age + 0 >= ?", Args: []any{30}, OrderBy: "age desc", Offset: 1}) {
		check(t, err)
		got = append(got, fmt.Sprint(row.Key, row.Value.Age))
	}
	wantJSON(t, got, `["a30","d30"]`)
	wantJSON(t, must(c.Count(t.Context(), "age in ?", []int{20, 40}))(t), `2`)

	_, err := c.Page(t.Context(), hostd.Query{Where: "age >"})
	wantError(t, err, hostd.ErrInvalid, "column 6")
	if syntax, ok := errors.AsType[*query.SyntaxError](err); !ok || syntax.Offset != 5 {
		t.Errorf("got %#v", syntax)
	}
	_, err = c.Page(t.Context(), hostd.Query{Limit: new(-1)})
	wantError(t, err, hostd.ErrInvalid, "negative")
}

func TestPagesNeitherRepeatNorSkipWhileRowsComeAndGo(t *testing.T) {
	db := hostdtest.New(t).Open()
	putAges(t, db, 1, 1, 1, 2, 2, 3)
	c, q := rows(db, "c"), hostd.Query{OrderBy: "age desc", Limit: new(2)}
	var pages []string
	for more := true; more; more = q.After != "" {
		page := must(c.Page(t.Context(), q))(t)
		pages, q.After = append(pages, keysOf(page.Rows)), page.Next
		must(c.Delete(t.Context(), page.Rows[1].Key))(t)
		must(c.Put(t.Context(), fmt.Sprint("early", len(pages)), raw(`{"age":9}`)))(t)
		must(c.AddIndex(t.Context(), hostd.Index{Fields: "age"}))(t)
	}
	wantJSON(t, pages, `["f d","e a","b c"]`)
}

func TestDeleteByFilterCountsItsRowsAndTellsWatchersEach(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		putAges(t, db, 10, 20, 30)
		ctx := t.Context()
		next := pull(t, db.Watch(ctx))
		receipt := must(db.Commit(ctx, []hostd.Op{hostd.Put("c", "z", raw(`{"age":99}`)), hostd.DeleteWhere("c", "age / 10 > ?", 2)}, hostd.WithID("x")))(t)
		wantJSON(t, receipt.Results, `[null,2]`)
		wantJSON(t, next().Changes[1:], `[{"collection":"c","key":"c","op":"delete"},{"collection":"c","key":"z","op":"delete"}]`)
		_, err := db.Commit(ctx, []hostd.Op{hostd.Put("c", "z", raw(`{"age":99}`)), hostd.DeleteWhere("c", "age > 0")}, hostd.WithID("x"))
		wantError(t, err, hostd.ErrConflict)
		_, err = rows(db, "c").DeleteWhere(ctx, "")
		wantError(t, err, hostd.ErrInvalid)
		wantJSON(t, must(rows(db, "c").DeleteWhere(ctx, "age < 99"))(t), `2`)
	})
}

func TestIndexIsMadeOnceUsedByEveryMemberAndDropped(t *testing.T) {
	eachMode(t, func(t *testing.T, g *hostdtest.Group, db *hostd.DB) {
		putAges(t, db, 30, 20)
		ctx, c, reader := t.Context(), rows(db, "c"), rows(g.Open(hostd.ReadOnly()), "c")
		q := hostd.Query{Where: "age > 1", OrderBy: "age", Limit: new(5)}
		wantPlan := func(name string) {
			t.Helper()
			if plan := must(reader.Explain(ctx, q))(t); !strings.Contains(plan.Steps[0], name) {
				t.Errorf("got %q, want %s", plan.Steps, name)
			}
			wantJSON(t, keysOf(must(reader.Page(ctx, q))(t).Rows), `"b a"`)
		}
		wantPlan("hostd_rows_key")
		added := must(c.AddIndex(ctx, hostd.Index{Fields: "age", Where: "age > 1"}))(t)
		again := must(c.AddIndex(ctx, hostd.Index{Fields: `"age" ASC`, Where: "1 < age"}))(t)
		all := must(db.Indexes(ctx))(t)
		if version := must(db.Version(ctx))(t); !added || again || version != 2 || len(all) != 1 {
			t.Fatalf("added %t, again %t, version %d, indexes %v", added, again, version, all)
		}
		wantPlan(all[0].ID)
		must(c.DropIndex(ctx, all[0]))(t)
		wantPlan("hostd_rows_key")
		_, err := c.DropIndex(ctx, all[0])
		wantError(t, err, hostd.ErrNotFound, "age")
	})
}

func TestUniqueIndexRefusesByNameAndHurtsNoOtherRequest(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		putAges(t, db, 30, 20, 20)
		ctx, c, unique := t.Context(), rows(db, "c"), hostd.Index{Fields: "age", Unique: true}
		send := func(ops ...hostd.Op) *hostd.Pending { return db.Send(ctx, ops) }
		refused, deleted, built := send(hostd.AddIndex("c", unique)), send(hostd.Delete("c", "c")), send(hostd.AddIndex("c", unique))
		clash, elsewhere := send(hostd.Patch("c", "b", raw(`{"age":30}`))), send(hostd.Put("d", "b", raw(`{"age":30}`)))
		_, err := refused.Wait()
		wantError(t, err, hostd.ErrUnique, "unique (age)")
		_, err = clash.Wait()
		wantError(t, err, hostd.ErrUnique, `row "b"`, "unique (age)")
		for _, pending := range []*hostd.Pending{deleted, built, elsewhere} {
			must(pending.Wait())(t)
		}
		wantJSON(t, keysOf(must(c.Page(ctx, hostd.Query{OrderBy: "age"}))(t).Rows), `"b a"`)
	})
}
