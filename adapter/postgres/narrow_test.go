package postgres

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/hostd/hostd/internal/dev/pgtest"
	"github.com/hostd/hostd/internal/query"
)

func openScope(t *testing.T) (*pgtest.Database, *session) {
	t.Helper()
	db := pgtest.Parallel(t)
	upstream, err := New(db.URL())
	if err != nil {
		t.Fatal(err)
	}
	s, err := upstream.connect(t.Context(), "s", true)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return db, s
}

// createTheManualsIndexes makes them on the fields price and address.city.
func createTheManualsIndexes(t *testing.T, db *pgtest.Database) {
	t.Helper()
	page, err := os.ReadFile("../../docs/on-demand.md")
	statements := regexp.MustCompile(`(?m)^CREATE INDEX .*$`).FindAllString(string(page), -1)
	if err != nil || len(statements) != 3 {
		t.Fatalf("the manual has the indexes %q: %v", statements, err)
	}
	db.Exec(t, strings.Join(statements, "\n")+"ANALYZE")
}

// awkward makes documents and filters from the values on which jsonb and Go might differ.
type awkward struct{ *rand.Rand }

var (
	awkwardValues = []string{
		`0`, `-0`, `1`, `1.0`, `1.00000000000000000001`, `0.99999999999999999999`, `2`, `2.5`, `-3`, `0.1`, `1e-400`, `5e-324`, `1e300`, `1e400`, `-1e400`,
		`9007199254740992`, `9007199254740993`, `9007199254740992.5`, `9223372036854775807`, `9223372036854775808`, `1e200000`, `-1e200000`, `1e-200000`, `0e200000`,
		`""`, `"1"`, `"a"`, `"\u0061"`, `"B"`, `"é"`, `"\ud83d\ude00"`, `"\uffff"`, `"a\u0000"`, `"a\u0001"`, `"a\u0000b"`, `"a\u0002"`, `"a\\u0000"`, `"\\\u0000"`, `"';--"`, `"k050"`,
		`true`, `false`, `null`, `[]`, `[1]`, `[1e200000,"a"]`, `{"0":1}`, `{"city":"a"}`, `{"city":"B"}`, `{"city":2}`,
	}
	awkwardNames = []string{`"price"`, `"pric\u0065"`, `"address"`, `"x\u0000"`, `"x\u0001"`, `"NULL"`}
	awkwardSides = []string{
		`{"ref":["price"]}`, `{"ref":["price"]}`, `{"ref":["price"]}`, `{"ref":["price","0"]}`, `{"ref":["address","city"]}`,
		`{"ref":["x\u0000"]}`, `{"ref":["x\u0001"]}`, `{"ref":["NULL"]}`, `{"op":"key","args":[]}`,
	}
)

func (a awkward) pick(from ...string) string { return from[a.IntN(len(from))] }

func (a awkward) list(most int, item func() string) string {
	items := make([]string, 1+a.IntN(most))
	for i := range items {
		items[i] = item()
	}
	return strings.Join(items, ",")
}

func (a awkward) value() string {
	if a.IntN(4) == 0 {
		return a.integer()
	}
	return a.pick(awkwardValues...)
}

func (a awkward) integer() string { return fmt.Sprint(a.IntN(3000)) }

// document may repeat a name.
func (a awkward) document() string {
	return "{" + a.list(3, func() string { return a.pick(awkwardNames...) + ":" + a.value() }) + "}"
}

func (a awkward) filter(depth int) string {
	call := func(op string, args ...string) string {
		return fmt.Sprintf(`{"op":%q,"args":[%s]}`, op, strings.Join(args, ","))
	}
	side, value := a.pick(awkwardSides...), `{"val":`+a.value()+`}`
	switch n := a.IntN(40); {
	case n < 16 && depth > 0:
		return call(a.pick("and", "or"), a.filter(depth-1), a.list(3, func() string { return a.filter(depth - 1) }))
	case n < 18 && depth > 0:
		return call("not", a.filter(depth-1))
	case n == 18:
		return call("in", side, `{"val":[`+a.list(3*mostSeeks, a.integer)+`]}`)
	case n < 25:
		return call("in", side, `{"val":[`+a.list(5, a.value)+`]}`)
	case n < 30:
		side, value = value, side
	}
	return call(a.pick("eq", "eq", "eq", "neq", "lt", "lte", "gt", "gte"), side, value)
}

func TestTheServerSelectsWhatGoWould(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			db, s := openScope(t)
			random := awkward{rand.New(rand.NewPCG(seed, 20))}
			var keys, docs []string
			for i := range 400 { // more than a page of a limit
				keys, docs = append(keys, fmt.Sprintf("k%03d", i)), append(docs, random.document())
			}
			db.Exec(t, "SELECT hostd.write('s', 'c', $1, $2::text[]::json[])", keys, docs)
			if seed%2 == 1 {
				createTheManualsIndexes(t, db)
			}
			unreadable, matched := db.Strings(t, "SELECT key FROM hostd.rows WHERE hostd.doc(value) IS NULL"), 0
			for range 300 {
				filter, sorting, limit := random.filter(2), random.pick("", "", "price", "price desc, address.city nulls first"), []int{-1, -1, 0, 3, 300}[random.IntN(5)]
				where, err := query.Parse(filter)
				if err != nil {
					t.Fatal(err)
				}
				order, err := query.ParseOrder(sorting)
				if err != nil {
					t.Fatal(err)
				}
				var want []ranked
				for i, key := range keys {
					if doc := usable(key, []byte(docs[i])); doc != nil && where.Match(key, doc) {
						want = append(want, ranked{key, doc, order.Position(key, doc)})
					}
				}
				slices.SortFunc(want, func(a, b ranked) int { return order.Compare(a.place, b.place) })
				if limit >= 0 {
					want = want[:min(limit, len(want))]
				}
				got, _, err := s.selectRows(t.Context(), "c", where, order, limit)
				if err != nil || !slices.EqualFunc(got, want, func(a, b ranked) bool { return a.key == b.key }) {
					t.Fatalf("%s order by %q limit %d: got %d rows, want %d: %v", filter, sorting, limit, len(got), len(want), err)
				}
				if slices.ContainsFunc(got, func(row ranked) bool { return slices.Contains(unreadable, row.key) }) {
					matched++
				}
			}
			if matched < 30 {
				t.Errorf("only %d filters matched a document that jsonb cannot hold", matched)
			}
		})
	}
}

// plan is a node of what EXPLAIN ANALYZE gives.
type plan struct {
	Index   string  `json:"Index Name"`
	Rows    float64 `json:"Actual Rows"`
	Removed float64 `json:"Rows Removed by Filter"`
	Plans   []plan
}

// effort is what the server did for a filter.
type effort struct {
	indexes            []string
	sent, read, parses int
}

func (e *effort) add(p plan) {
	e.read = max(e.read, int(p.Rows+p.Removed))
	if p.Index != "" && !slices.Contains(e.indexes, p.Index) {
		e.indexes = append(e.indexes, p.Index)
	}
	for _, child := range p.Plans {
		e.add(child)
	}
}

func effortOf(t *testing.T, s *session, filter string) (e effort) {
	t.Helper()
	where, err := query.Parse(filter)
	if err != nil {
		t.Fatal(err)
	}
	narrow := narrowing{args: []any{"s", "c"}}
	condition, err := narrow.filter(where)
	if err != nil {
		t.Fatal(err)
	}
	ctx := t.Context()
	const parsesSQL = "SELECT coalesce(pg_stat_get_xact_function_calls('hostd.doc'::regproc), 0)"
	err = pgx.BeginFunc(ctx, s.conns.pool, func(tx pgx.Tx) error {
		var (
			before    int
			text      []byte
			explained []struct{ Plan plan }
		)
		if _, err := tx.Exec(ctx, "SET LOCAL jit = off; SET LOCAL track_functions = 'pl'; SET LOCAL max_parallel_workers_per_gather = 0"); err != nil {
			return err
		}
		if err := tx.QueryRow(ctx, parsesSQL).Scan(&before); err != nil {
			return err
		}
		args := append([]any{pgx.QueryExecModeDescribeExec}, narrow.args...)
		if err := tx.QueryRow(ctx, "EXPLAIN (ANALYZE, FORMAT JSON) "+selectSQL+condition, args...).Scan(&text); err != nil {
			return err
		}
		if err := json.Unmarshal(text, &explained); err != nil {
			return err
		}
		e.add(explained[0].Plan)
		e.sent = int(explained[0].Plan.Rows)
		return tx.QueryRow(ctx, parsesSQL+" - $1", before).Scan(&e.parses)
	})
	if err != nil {
		t.Fatalf("%.60s: %v", filter, err)
	}
	return e
}

const catalogRows = 20000

// fillCatalog writes rows with distinct prices and cities, and one that jsonb cannot hold.
func fillCatalog(t *testing.T, db *pgtest.Database) {
	t.Helper()
	db.Exec(t, `SELECT hostd.write('s', 'c', array_agg('k' || i),
		array_agg(json_build_object('price', i, 'address', json_build_object('city', 'c' || lpad(i::text, 5, '0'))))) FROM generate_series(1, $1::int) i`, catalogRows)
	db.Exec(t, `SELECT hostd.put('s', 'c', 'huge', '{"x":1e200000}'); ANALYZE`)
}

// series spells count multiples of step.
func series(format, between string, count, step int) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, (i+1)*step)
	}
	return strings.Join(items, between)
}

func TestTheManualsIndexesAreUsed(t *testing.T) {
	db, s := openScope(t)
	fillCatalog(t, db)
	createTheManualsIndexes(t, db)
	check := func() {
		for _, c := range []struct {
			filter, index string
			sent          int // with the row that only Go can judge
		}{
			{"price = 5", "rows_price", 2},
			{"price = 'five'", "rows_price", 1},
			{"price in (5, 19000, 'x', true, null)", "rows_price", 3},
			{"price in (" + series("%d", ",", 200, 97) + ")", "rows_price", 201},
			{"price in (" + series("%d", ",", 1000, 1) + ")", "rows_price", 1001},
			{"price in (" + series("'%d'", ",", 200, 1) + ")", "rows_price", 1},
			{"price = 5 or price = 19000", "rows_price", 3},
			{"price >= 19991", "rows_price", 11},
			{"price <= 10", "rows_price", 11},
			{"price >= 9001 and price <= 9010", "rows_price", 11},
			{"price = 5 and other = 1", "rows_price", 1},
			{"address.city >= 'c19991'", "rows_city", 11},
			{"address.city >= 'c09001' and address.city <= 'c09010'", "rows_city", 11},
			{"$key in ('k1', 'k2')", "rows_pkey", 2},
			{"$key = 'k1' and other = 1", "rows_pkey", 0},
		} {
			if e := effortOf(t, s, c.filter); !slices.Contains(e.indexes, c.index) || e.sent != c.sent || e.read > c.sent+2 {
				t.Errorf("%.60s: %+v, want %d rows by %s", c.filter, e, c.sent, c.index)
			}
		}
	}
	check()
	db.Exec(t, "DROP INDEX hostd.rows_unreadable") // the other two are enough while rows have the field
	check()
}

func TestRowsWithoutTheFieldAreNotRead(t *testing.T) {
	db, s := openScope(t)
	db.Exec(t, `SELECT hostd.write('s', 'c', array_agg('k' || i), array_agg(json_build_object(CASE WHEN i <= 100 THEN 'price' ELSE 'other' END, i)))
		FROM generate_series(1, 5000) i`)
	createTheManualsIndexes(t, db)
	if e := effortOf(t, s, "price = 5"); e.sent != 1 || e.read != 1 {
		t.Errorf("%+v", e)
	}
}

func TestALongListParsesADocumentFewTimesWithoutAnIndex(t *testing.T) {
	db, s := openScope(t)
	fillCatalog(t, db)
	for _, filter := range []string{
		"price in (" + series("%d", ",", 2000, 7) + ")",
		"address.city in (" + series("'c%05d'", ",", 2000, 7) + ")",
		series("price = %d", " or ", 2000, 7),
	} {
		if e := effortOf(t, s, filter); e.sent != 2001 || e.parses < catalogRows || e.parses > 4*catalogRows {
			t.Errorf("%.60s: %+v", filter, e)
		}
	}
}
