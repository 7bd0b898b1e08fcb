package library

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

func allKeys(t *testing.T, c *hostd.Collection[raw]) string {
	t.Helper()
	return keysOf(must(c.Page(t.Context(), hostd.Query{}))(t).Rows)
}

func TestEachTaskIsClaimedOnceAndInOrderAcrossAFailover(t *testing.T) {
	const tasks, workers = 60, 3
	g := hostdtest.New(t)
	leader := g.Spawn()
	c := rows(g.Open(), "c")
	must(c.AddIndex(t.Context(), hostd.Index{Fields: "state, priority desc"}))(t)
	for i := range tasks {
		must(c.Add(t.Context(), fmt.Appendf(nil, `{"state":"ready","priority":%d}`, i*7%tasks)))(t)
	}
	claim := hostd.UpdateQuery("c", hostd.Query{Where: "state = ?", Args: []any{"ready"}, OrderBy: "priority desc", Limit: new(1)}, raw(`{"state":"taken"}`))
	var claiming sync.WaitGroup
	priorities := make([]int, tasks) // by the order of the claims
	for range workers {
		worker := g.Spawn()
		claiming.Go(func() {
			for range tasks / workers {
				var claimed []hostd.Row[struct{ Priority int }]
				receipt, err := worker.Commit(t.Context(), claim)
				if err != nil || json.Unmarshal(receipt.Results[0], &claimed) != nil || len(claimed) != 1 {
					t.Error(receipt, err)
					return
				}
				priorities[receipt.Version-tasks-2] = claimed[0].Value.Priority
			}
		})
	}
	g.WaitVersion(tasks + 10)
	leader.Kill()
	claiming.Wait()
	for i, priority := range priorities {
		if priority != tasks-1-i {
			t.Fatalf("they were claimed in the order %v", priorities)
		}
	}
	wantJSON(t, must(c.UpdateQuery(t.Context(), hostd.Query{Where: "state = 'ready'"}, raw(`{}`)))(t), `[]`)
}

func TestUpdateAndDeletePickRowsByAQuery(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		ctx, c := t.Context(), rows(db, "c")
		putAges(t, db, 10, 20, 30, 40, 50)
		nearest := hostd.Query{Where: "age > ?", OrderBy: "(age - ?) * (age - ?)", Args: []any{10, 38, 38}, Limit: new(2)}
		for range 2 {
			wantJSON(t, must(c.UpdateQuery(ctx, nearest, raw(`{"n":1}`), hostd.WithID("once")))(t),
				`[{"key":"d","value":{"age":40,"n":1},"version":2},{"key":"c","value":{"age":30,"n":1},"version":2}]`)
		}
		nearest.Limit = new(3)
		_, err := c.UpdateQuery(ctx, nearest, raw(`{"n":1}`), hostd.WithID("once"))
		wantError(t, err, hostd.ErrConflict, "once")

		wantJSON(t, must(c.DeleteQuery(ctx, hostd.Query{OrderBy: "age desc", Offset: 3}))(t), `2`)
		wantJSON(t, must(c.DeleteQuery(ctx, hostd.Query{Where: "n = 1", OrderBy: "age desc", Limit: new(1)}))(t), `1`)
		wantJSON(t, allKeys(t, c), `"c e"`)

		must(c.AddIndex(ctx, hostd.Index{Fields: "age", Unique: true}))(t)
		_, err = c.UpdateQuery(ctx, hostd.Query{Where: "true"}, raw(`{"age":1}`))
		wantError(t, err, hostd.ErrUnique, `row "e"`)
		wantJSON(t, must(c.Count(ctx, "age = 1"))(t), `0`)
	})
}

func TestConditionsGuardTheWholeCommit(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		ctx, c := t.Context(), rows(db, "c")
		putAges(t, db, 1)
		must(db.Commit(ctx, []hostd.Op{hostd.SQL(`CREATE TABLE t AS SELECT 1 AS n`)}))(t)
		changing := func(n int64) hostd.Op {
			op := hostd.SQL(`UPDATE t SET n = n + 1`)
			op.IfChanges = &n
			return op
		}
		for code, guard := range map[string]hostd.Op{
			"version": hostd.Check("c", "a", 2),
			"exists":  hostd.Insert("c", "a", raw(`{}`)),
			"missing": {Kind: hostd.OpIncr, Collection: "c", Key: "none", Field: "n", IfExists: true},
			"changes": changing(2),
		} {
			_, err := db.Commit(ctx, []hostd.Op{hostd.Put("c", "b", raw(`{}`)), guard})
			if e, ok := errors.AsType[*hostd.Error](err); !ok || e.Code != code || !errors.Is(err, hostd.ErrConflict) || errors.Is(err, hostd.ErrExists) != (code == "exists") {
				t.Errorf("%s: got %v", code, err)
			}
		}
		wantJSON(t, allKeys(t, c), `"a"`)
		next := pull(t, db.Watch(ctx))
		must(db.Commit(ctx, []hostd.Op{hostd.Check("c", "a", 1), hostd.Check("c", "b", 0), changing(1)}))(t)
		wantJSON(t, next().Changes, `[{"op":"sql","tables":["t"]}]`)
		var n int
		check(t, db.SQL().QueryRow(`SELECT n FROM t`).Scan(&n))
		wantJSON(t, n, `2`)

		must(c.Patch(ctx, "a", raw(`{"x":null,"y":1}`), hostd.IfExists()))(t)
		must(c.Unset(ctx, "a", []string{"x", "none", "age"}))(t)
		wantJSON(t, must(c.Get(ctx, "a"))(t).Value, `{"y":1}`)
	})
}

func TestGeneratedKeysSortByCommitAndComeBackWithTheirID(t *testing.T) {
	eachMode(t, func(t *testing.T, g *hostdtest.Group, db *hostd.DB) {
		ctx, members := t.Context(), []*hostd.DB{db, g.Open(hostd.WithoutBus())}
		var keys []string
		for i := range 6 {
			for _, result := range must(members[i%2].Commit(ctx, slices.Repeat([]hostd.Op{hostd.Add("c", raw(`{}`))}, 60)))(t).Results {
				keys = append(keys, string(result))
			}
		}
		if !slices.IsSorted(keys) || must(rows(db, "c").Count(ctx, ""))(t) != 360 {
			t.Errorf("the keys are %v", keys)
		}
		add := func(db *hostd.DB) string { return must(rows(db, "c").Add(ctx, raw(`{}`), hostd.WithID("once")))(t) }
		if first, again := add(members[0]), add(members[1]); first != again {
			t.Errorf("one id gave %s and %s", first, again)
		}
	})
}

func TestAnOpThatMakesNoSenseSaysWhy(t *testing.T) {
	for op, want := range map[string]string{
		`"update","value":{}`:                                  "needs a filter",
		`"update","where":"","value":{}`:                       "column 1",
		`"update","where":"a"`:                                 "fields to unset",
		`"update","where":"a","value":{"b":1},"unset":["b"]`:   `both sets and unsets the field "b"`,
		`"update","where":"a","value":{},"orderBy":"b down"`:   "column 3",
		`"update","where":"a","value":{},"orderBy":7`:          "orderBy must be",
		`"update","where":"a","value":{},"ifExists":true`:      "takes no ifExists",
		`"delete","where":"a","limit":-1`:                      "negative",
		`"delete","where":"a","ifExists":true`:                 "needs a key",
		`"delete","where":"a","orderBy":"b collate 'no tag'"`:  "no language tag",
		`"delete","where":"a","orderBy":"each(b)"`:             "whole index",
		`"delete","orderBy":"a"`:                               "either a key",
		`"delete","key":"k","limit":1`:                         "either a key",
		`"check","key":"k"`:                                    "ifVersion or ifExists",
		`"insert","key":"k","generateKey":true,"value":{}`:     "either a key or generateKey",
		`"insert","generateKey":true,"value":{},"ifVersion":0`: "needs a key",
		`"put","key":"k","value":{},"ttlMs":0`:                 "from 1 ms",
		`"incr","key":"k","field":"n","ttlMs":1`:               "takes no ttlMs",
		`"patch","key":"k","unset":[""]`:                       "field name",
	} {
		var decoded hostd.Op
		check(t, json.Unmarshal([]byte(`{"collection":"c","op":`+op+`}`), &decoded))
		wantError(t, hostd.Validate([]hostd.Op{decoded}), hostd.ErrInvalid, want)
	}
}
