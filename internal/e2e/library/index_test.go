package library

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
	"github.com/hostd/hostd/internal/wait"
)

// Each group's cleanup checks that every index matches its rows.

func randomTask(random *rand.Rand) string {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	return fmt.Sprintf(`{"n":%s,"title":%q,"labels":%s}`, pick("1", "2", "2.5", "null", `"x"`),
		pick("Ärende 2", "ärende 10", "Zebra", "café crème", "Cafe", ""), pick(`["bug"]`, `["bug","ui","bug"]`, `[]`, `"bug"`))
}

var (
	taskIndexes = []string{"n", "each(labels)", "words(title)", "lower(title)", "title collate 'sv-u-kn'"}
	taskQueries = []hostd.Query{
		{Where: "n = 2"},
		{Where: "n >= 1", OrderBy: "n desc", Limit: new(4), Offset: 1},
		{Where: "'bug' in labels", Limit: new(5)},
		{Where: "matches(title, 'cafe')"},
		{Where: "lower(title) = 'zebra' or 'ui' in labels", OrderBy: "n", Limit: new(6)},
		{Where: "title like 'Z!ebra' escape '!'"},
		{OrderBy: "title collate 'sv-u-kn' desc", Limit: new(7)},
		{GroupBy: "each(labels), n", Select: "count(), sum(n), avg(n), min(title), max(title)"},
		{Where: "'bug' in labels", GroupBy: "lower(title) as t", OrderBy: "count desc", Limit: new(2)},
		{Where: "n = 1", Select: "count(), max(title)"},
	}
)

// The collection "scan" gets the same writes as "c", and has no index.
func TestIndexedQueriesEqualScansAlsoAfterAnotherProgramsWrites(t *testing.T) {
	path := filepath.Join(t.TempDir(), "x.db") // no group's, as the rows will not agree with the log
	db := must(hostd.Open(t.Context(), path, hostd.OneShot(), hostd.WithSettings(hostd.Settings{Durability: hostd.Normal})))(t)
	defer db.Close()
	other := plain(t, path)
	ctx, random := t.Context(), rand.New(rand.NewPCG(5, 6))
	for round := range 150 {
		if round%10 == 0 {
			index := hostd.Index{Fields: taskIndexes[random.IntN(len(taskIndexes))]}
			_, _ = rows(db, "c").DropIndex(ctx, index) // if it is there
			for _, fields := range taskIndexes {
				must(rows(db, "c").AddIndex(ctx, hostd.Index{Fields: fields}))(t)
			}
		}
		key, newKey, doc, roll := fmt.Sprint(random.IntN(25)), fmt.Sprint(random.IntN(25)), randomTask(random), random.IntN(40)
		var ops []hostd.Op
		for _, name := range []string{"c", "scan"} {
			statement := map[int]string{
				0: `REPLACE INTO hostd_rows VALUES(?1, ?2, 1, NULL, ?3)`,
				1: `INSERT OR IGNORE INTO hostd_rows VALUES(?1, ?2, 1, NULL, ?3)`,
				2: `UPDATE hostd_rows SET value = ?3 WHERE collection = ?1 AND key >= ?2`,
				3: `UPDATE OR REPLACE hostd_rows SET key = ?4 WHERE collection = ?1 AND key = ?2`,
				4: `DELETE FROM hostd_rows WHERE collection = ?1 AND key = ?2`,
			}[roll/4]
			switch {
			case statement != "":
				must(other.Exec(`WITH args(_) AS (SELECT ?4) `+statement, name, key, doc, newKey))(t)
			case roll == 35: // the row gets another rowid
				ops = append(ops, hostd.Delete(name, key), hostd.Put(name, "last", raw(doc)), hostd.Put(name, key, raw(`{"n":2}`)))
			case roll == 39:
				ops = append(ops, hostd.Truncate(name))
			case roll > 35:
				ops = append(ops, hostd.DeleteQuery(name, hostd.Query{Where: "'ui' in labels", OrderBy: "n", Limit: new(2)}))
			default:
				ops = append(ops, hostd.Put(name, key, raw(doc)), hostd.Patch(name, newKey, raw(`{"n":2}`)))
			}
		}
		if ops != nil {
			must(db.Commit(ctx, ops))(t)
		}
		for _, q := range taskQueries {
			if got, want := must(rows(db, "c").Page(ctx, q))(t), must(rows(db, "scan").Page(ctx, q))(t); !reflect.DeepEqual(got, want) {
				t.Fatalf("round %d, %+v:\nindex %s\nscan  %s", round, q, keysOf(got.Rows), keysOf(want.Rows))
			}
		}
	}
}

func TestLiveQueriesOfEachNewFormEqualAFreshQuery(t *testing.T) {
	db := hostdtest.New(t).Open(hostd.WithSettings(hostd.Settings{Durability: hostd.Normal}))
	ctx, c, random := within(t, time.Minute), rows(db, "c"), rand.New(rand.NewPCG(7, 8))
	for _, fields := range taskIndexes {
		must(c.AddIndex(ctx, hostd.Index{Fields: fields}))(t)
	}
	var nexts []func() hostd.Update[raw]
	var shown [][]hostd.Row[raw]
	for i, q := range taskQueries {
		nexts = append(nexts, pull(t, c.Live(ctx, q)))
		shown = append(shown, nexts[i]().Apply(nil))
	}
	for range 150 {
		var ops []hostd.Op
		for range 1 << random.IntN(4) {
			key := fmt.Sprint(random.IntN(25))
			ops = append(ops, map[bool]hostd.Op{true: hostd.Delete("c", key), false: hostd.Put("c", key, raw(randomTask(random)))}[random.IntN(4) == 0])
		}
		if random.IntN(40) == 0 {
			ops[len(ops)/2] = hostd.Truncate("c")
		}
		version := must(db.Commit(ctx, ops))(t).Version
		for i, q := range taskQueries {
			fresh := must(c.Page(ctx, q))(t).Rows
			if reflect.DeepEqual(fresh, shown[i]) {
				continue // an update for this commit would fail the next comparison
			}
			update := nexts[i]()
			if shown[i] = update.Apply(shown[i]); update.Version != version || !reflect.DeepEqual(fresh, shown[i]) {
				t.Fatalf("%+v at version %d, update %d:\nlive  %v\nfresh %v", q, version, update.Version, shown[i], fresh)
			}
		}
	}
}

// fillTasks stores more rows than an index is built from within its commit.
func fillTasks(t *testing.T, db *hostd.DB) {
	random := rand.New(rand.NewPCG(9, 10))
	ops := make([]hostd.Op, 7000)
	for i := range ops {
		ops[i] = hostd.Put("c", fmt.Sprint(i), raw(randomTask(random)))
	}
	must(db.Commit(t.Context(), ops))(t)
}

func TestAnIndexIsBuiltBetweenOthersWrites(t *testing.T) {
	g := hostdtest.New(t)
	writer, db := g.Spawn(), g.Open(hostd.OneShot())
	fillTasks(t, db)
	ctx, stop := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	writing.Go(func() {
		for random := rand.New(rand.NewPCG(1, 1)); ctx.Err() == nil; {
			key := func() string { return fmt.Sprint(random.IntN(7100)) }
			if _, err := writer.Commit(t.Context(), hostd.Put("c", key(), raw(randomTask(random))), hostd.Delete("c", key())); err != nil {
				t.Error(err)
			}
		}
	})
	for _, fields := range []string{"n, title", "words(title)"} {
		must(rows(db, "c").AddIndex(t.Context(), hostd.Index{Fields: fields}))(t)
	}
	stop()
	writing.Wait()
	if plan := must(rows(db, "c").Explain(t.Context(), hostd.Query{Where: "matches(title, 'zebra')"}))(t); plan.Index == nil {
		t.Errorf("the index is not ready: %v", plan.Steps)
	}
}

// eventually is for what tells nobody that it has happened.
func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for ctx := within(t, time.Minute); !happened(); {
		if !wait.Sleep(ctx, 10*time.Millisecond) {
			t.Fatal("it never happened that " + what)
		}
	}
}

func TestAnIndexWhoseBuilderHasGoneIsNotUsedUntilAnotherMemberFinishesIt(t *testing.T) {
	g := hostdtest.New(t)
	db := g.Open(hostd.OneShot())
	ctx, c := t.Context(), rows(db, "c")
	fillTasks(t, db)
	want := must(c.Count(ctx, "n = 2"))(t)
	db.Send(ctx, []hostd.Op{hostd.AddIndex("c", hostd.Index{Fields: "n"})}) // its Wait would build it
	g.WaitVersion(2)
	building := func() bool { return must(c.Indexes(ctx))(t)[0].Building }
	if !building() || must(c.Count(ctx, "n = 2"))(t) != want {
		t.Fatal("it passes for built")
	}
	g.Spawn()
	eventually(t, "the index was built", func() bool { return !building() })
	wantJSON(t, must(c.Count(ctx, "n = 2"))(t), fmt.Sprint(want))
}

func TestALargeIndexIsBuiltWhicheverWayItIsCommitted(t *testing.T) {
	db := hostdtest.New(t).Open(hostd.OneShot())
	ctx, c := t.Context(), rows(db, "c")
	fillTasks(t, db)
	add := func(fields string) []hostd.Op { return []hostd.Op{hostd.AddIndex("c", hostd.Index{Fields: fields})} }
	for i, commit := range []func() error{
		func() error { _, err := db.Send(ctx, add("a")).Wait(); return err },
		func() error {
			return db.Tx(ctx, func(tx *hostd.Tx) error { _, err := tx.Apply(ctx, add("b")...); return err })
		},
		func() error {
			_, err := c.Migrate(ctx, 1, func(context.Context, int64) ([]hostd.Op, error) { return add("c"), nil })
			return err
		},
	} {
		if check(t, commit()); must(c.Indexes(ctx))(t)[i].Building {
			t.Errorf("index %d is not built", i)
		}
	}
}

// The schema's version is taken back with the refused commit, and the index then reaches the same one.
func TestAnIndexIsKeptUpByAWriterThatHasUndoneAChangeOfTheSchema(t *testing.T) {
	g := hostdtest.New(t)
	ctx, db := t.Context(), g.Open()
	must(rows(db, "c").AddIndex(ctx, hostd.Index{Fields: "m"}))(t)
	_, err := db.Commit(ctx, []hostd.Op{hostd.SQL(`CREATE TABLE a(v)`), hostd.SQL(`CREATE TABLE b(v)`), hostd.DeleteWhere("c", "n = 1"), hostd.Check("c", "k", 9)})
	wantError(t, err, hostd.ErrVersion)
	must(rows(g.Open(hostd.WithoutBus()), "c").AddIndex(ctx, hostd.Index{Fields: "n"}))(t)
	must(db.Commit(ctx, []hostd.Op{hostd.Put("c", "k", raw(`{"n":2}`)), hostd.SQL(`SELECT 1`)}))(t)
	wantJSON(t, must(rows(db, "c").Count(ctx, "n = 2"))(t), `1`)
}

func TestAnIndexThatThisBuildCannotTrustIsNotUsedAndIsMendedByAddingIt(t *testing.T) {
	for name, harm := range map[string]string{
		"other Unicode tables": `UPDATE hostd_keyed SET computed_by = 'another build'`,
		"a dropped trigger":    `DROP TRIGGER hostd_stale_inserted`,
		"a later definition":   `UPDATE hostd_keyed SET definition = '{"fields":"novel(title)"}'`,
	} {
		t.Run(name, func(t *testing.T) {
			g := hostdtest.New(t)
			c, index := rows(g.Open(), "c"), hostd.Index{Fields: "lower(title)"}
			q := hostd.Query{Where: "lower(title) = 'a'"}
			must(c.AddIndex(t.Context(), index))(t)
			must(rows(g.Open(), "other").AddIndex(t.Context(), index))(t)
			must(plain(t, g.Path).Exec(harm))(t)
			must(c.Put(t.Context(), "k", raw(`{"title":"A"}`)))(t)
			for _, mended := range []bool{false, true} {
				if mended && !must(c.AddIndex(t.Context(), index))(t) {
					t.Error("it was not added again")
				}
				if used := must(c.Explain(t.Context(), q))(t).Index != nil; used != mended || keysOf(must(c.Page(t.Context(), q))(t).Rows) != "k" {
					t.Errorf("mended: %t, used: %t", mended, used)
				}
			}
			var declared int
			check(t, plain(t, g.Path).QueryRow(`SELECT count(*) FROM hostd_keyed`).Scan(&declared))
			wantJSON(t, declared, `2`)
		})
	}
}

func TestWritesToOneCollectionLeaveTheIndexesOfOthersAlone(t *testing.T) {
	g := hostdtest.New(t)
	db := g.Open()
	var ops []hostd.Op
	for i := range 20 {
		ops = append(ops, hostd.AddIndex(fmt.Sprint("c", i), hostd.Index{Fields: "n"}))
	}
	must(db.Commit(t.Context(), ops))(t)
	var onRows int
	check(t, db.SQL().QueryRow(`SELECT count(*) FROM sqlite_schema WHERE tbl_name = 'hostd_rows' AND type != 'table'`).Scan(&onRows))
	wantJSON(t, onRows, `5`) // the key's index, and one set of triggers
}

func TestTimesCompareByInstantWhateverTheZones(t *testing.T) {
	db := hostdtest.New(t).Open()
	ctx, c := t.Context(), rows(db, "c")
	for key, at := range map[string]string{"a": "2024-03-01T23:00:00+14:00", "b": "2024-03-01T10:00:00.5Z", "c": "2024-02-29T23:00:00-12:00", "d": "soon", "e": "2024-03-01 09:00:01"} {
		must(c.Put(ctx, key, raw(`{"at":"`+at+`"}`)))(t)
	}
	nine := time.Date(2024, 3, 1, 4, 0, 0, 0, time.FixedZone("", -5*3600))
	for _, fields := range []string{"other", "at", "instant(at)"} {
		must(c.AddIndex(ctx, hostd.Index{Fields: fields}))(t)
		for where, want := range map[string]string{"at = ?": "a", "at > ?": "b c e", "$key > ?": "a b c d e", "? >= at": "a", "at in (?)": "a", "at != ?": "b c e"} {
			if got := keysOf(must(c.Page(ctx, hostd.Query{Where: where, Args: []any{nine}}))(t).Rows); got != want {
				t.Errorf("%s beside the index on %s gives %q", where, fields, got)
			}
		}
	}
}
