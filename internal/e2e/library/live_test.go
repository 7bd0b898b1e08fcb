package library

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

func randomOp(random *rand.Rand) hostd.Op {
	key := fmt.Sprint(random.IntN(150))
	n := []string{"null", `"text"`, "1.5", "true", fmt.Sprint(random.IntN(20))}[min(random.IntN(20), 4)]
	switch roll := random.IntN(1000); {
	case roll < 2:
		return hostd.Truncate("c")
	case roll < 10:
		return hostd.DeleteWhere("c", "n < ?", random.IntN(20))
	case roll < 100:
		return hostd.Delete("c", key)
	case roll < 200:
		return hostd.Put("other", key, raw(`{"n":1}`))
	case roll < 400:
		return hostd.Patch("c", key, map[string]bool{"on": random.IntN(2) == 0})
	}
	return hostd.Patch("c", key, raw(`{"n":`+n+`}`))
}

func TestLiveQueriesEqualAFreshQueryAfterEachRandomCommit(t *testing.T) {
	db := hostdtest.New(t).Open(hostd.WithSettings(hostd.Settings{Durability: hostd.Normal}))
	ctx, c, random := within(t, time.Minute), rows(db, "c"), rand.New(rand.NewPCG(1, 2))
	must(c.AddIndex(ctx, hostd.Index{Fields: "n"}))(t)
	must(db.Commit(ctx, []hostd.Op{hostd.Put("c", "1", raw(`{"n":5}`)), hostd.Put("c", "2", raw(`{"n":6}`))}))(t)
	queries := []hostd.Query{
		{Where: "on"},
		{OrderBy: "n desc", Limit: new(3)},
		{Where: "n % 2 = 0 or n is null", OrderBy: "on nulls first, n", Limit: new(5), Offset: 2},
		{OrderBy: "n", Limit: new(4), After: must(c.Page(ctx, hostd.Query{OrderBy: "n", Limit: new(1)}))(t).Next},
	}
	var nexts []func() hostd.Update[raw]
	var shown [][]hostd.Row[raw]
	for i, q := range queries {
		nexts = append(nexts, pull(t, c.Live(ctx, q)))
		shown = append(shown, nexts[i]().Apply(nil))
	}
	for range 200 {
		var ops []hostd.Op
		for range 1 << random.IntN(7) {
			op := randomOp(random)
			if ops = append(ops, op); op.Kind == hostd.OpPatch && random.IntN(10) == 0 {
				ops = append(ops, hostd.SetRowMeta("c", op.Key, []any{nil, 1, 2}[random.IntN(3)]))
			}
		}
		version := must(db.Commit(ctx, ops))(t).Version
		for i, q := range queries {
			fresh := must(c.Page(ctx, q))(t).Rows
			if reflect.DeepEqual(fresh, shown[i]) {
				continue // an update for this commit would fail the next comparison
			}
			update := nexts[i]()
			if shown[i] = update.Apply(shown[i]); update.Version != version || !reflect.DeepEqual(fresh, shown[i]) {
				t.Fatalf("%+v at version %d, update %d:\nlive  %s\nfresh %s", q, version, update.Version, keysOf(shown[i]), keysOf(fresh))
			}
		}
	}
}

func TestLiveQueryMissesNothingAcrossAFailover(t *testing.T) {
	g := hostdtest.New(t)
	leader, writer := g.Spawn(), g.Spawn()
	ctx := within(t, time.Minute)
	next := pull(t, rows(g.Open(), "c").Live(ctx, hostd.Query{OrderBy: "n desc", Limit: new(1)}))
	next()
	const commits = 20
	failed := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < commits && err == nil; i++ {
			_, err = writer.Commit(ctx, hostd.Incr("c", "a", "n", 1))
		}
		failed <- err
	}()
	for n := 1; n <= commits; n++ {
		wantJSON(t, next().Diffs[0].Value, fmt.Sprintf(`{"n":%d}`, n))
		if n == 2 {
			leader.Kill()
		}
	}
	check(t, <-failed)
	must(writer.Commit(ctx, hostd.Delete("c", "a")))(t)
	wantJSON(t, next().Diffs[0].Kind, `"left"`)
}

func TestLiveQueryThatFallsOffTheLogGetsOneDiff(t *testing.T) {
	db := hostdtest.New(t).Open(hostd.WithSettings(hostd.Settings{LogCommits: 2, Durability: hostd.Normal}))
	putAges(t, db, 1, 2)
	ctx, c := t.Context(), rows(db, "c")
	next := pull(t, c.Live(ctx, hostd.Query{}))
	first := next()
	for range 300 {
		must(c.Incr(ctx, "b", "age", 1))(t)
	}
	update := next()
	wantJSON(t, update.Diffs, `[{"kind":"changed","key":"b","value":{"age":302},"version":301,"from":1,"index":1}]`)
	wantJSON(t, keysOf(update.Apply(first.Rows)), `"a b"`)
}

func TestWaitReturnsAMatchOrTimesOut(t *testing.T) {
	eachMode(t, func(t *testing.T, g *hostdtest.Group, db *hostd.DB) {
		c := rows(db, "c")
		_, err := c.Wait(within(t, 20*time.Millisecond), "age = 7")
		wantError(t, err, hostd.ErrTimeout, "no row")
		found := make(chan string)
		go func() {
			row, err := c.Wait(t.Context(), "age = ?", 7)
			found <- fmt.Sprint(row.Key, " ", err)
		}()
		putAges(t, g.Open(), 6, 7)
		wantJSON(t, <-found, `"b <nil>"`)
		wantJSON(t, must(c.Wait(t.Context(), "age = 6"))(t).Key, `"a"`)
	})
}

func TestEachOfManyLiveQueriesGetsJustItsOwnCommits(t *testing.T) {
	eachMode(t, func(t *testing.T, g *hostdtest.Group, db *hostd.DB) {
		const queries = 60
		ctx, writer, random := within(t, time.Minute), g.Open(), rand.New(rand.NewPCG(3, 4))
		collection := func(i int) string { return fmt.Sprint("c", i%3) }
		var nexts [queries]func() hostd.Update[raw]
		var due [queries][]int64
		catchUp := func(i int) {
			for _, version := range due[i] {
				if update := nexts[i](); update.Version != version || len(update.Diffs) != 1 {
					t.Fatalf("query %d got %+v, want one diff at version %d", i, update, version)
				}
			}
			due[i] = nil
		}
		for range 300 {
			i := random.IntN(queries)
			if nexts[i] == nil { // they begin at different versions
				nexts[i] = pull(t, rows(db, collection(i)).Live(ctx, hostd.Query{Where: "owner = ?", Args: []any{i}}))
				nexts[i]()
			}
			receipt := must(writer.Commit(ctx, []hostd.Op{
				hostd.Patch(collection(i), fmt.Sprint(i), map[string]int{"owner": i, "n": random.Int()}),
				hostd.Put(collection(i+1), "stray", map[string]int{"owner": i}),
			}))(t)
			due[i] = append(due[i], receipt.Version)
			catchUp(random.IntN(queries)) // so some wait on the board, and some are behind it
		}
		for i := range queries {
			catchUp(i)
		}
	})
}
