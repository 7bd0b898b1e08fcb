package query_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hostd/hostd/internal/query"
)

var (
	sampleFields = []string{"a", "a", "a", "b", "b", "c", "c.x", "c[0]", `"é"""`}
	sampleValues = []string{
		`null`, `true`, `false`, `0`, `-0.0`, `1`, `1.0`, `1`, `2`, `-1`, `2.5`, `1e2`, `1e999`, `-1e999`, `0.1`,
		`9007199254740993`, `9007199254740992.0`, `9223372036854775807`, `-9223372036854775808`, `9223372036854775808`, `12345678901234567890123`,
		`""`, `"1"`, `"a"`, `"a"`, `"\u0061"`, `"A"`, `"ab"`, `"a%"`, `"_"`, `"é"`, `"É"`, `"😀"`, `"\ud83d\ude00"`, `"～"`,
		`"a\u0000"`, `"a\u0000b"`, `"a\u0001"`, `"\\u0000"`, `"\""`, `"[1]"`, `"2024-02-29T23:30:00-02:00"`,
		`"2024-03-01T01:30:00Z"`, `"2024-03-01"`, `"Café crème"`, `"cafe au lait"`, `"a2"`, `"a10"`, `"Ö"`, `"z"`,
		`[1,2,"a"]`, `[2,2.0,[1],"Crème"]`, `["\"",{"x":1},true]`,
		`[]`, `[1]`, `[null]`, `["a\u0000",2]`, `{}`, `{"x":1}`, `{"x":null}`, `{"0":"a","x":"\""}`,
	}
)

type generator struct{ *rand.Rand }

func (g generator) pick(from ...string) string { return from[g.IntN(len(from))] }

// value favours a few numbers, so that rows tie and equalities match.
func (g generator) value() string {
	if g.IntN(3) == 0 {
		return g.pick("1", "2")
	}
	return g.pick(sampleValues...)
}

func (g generator) doc() string {
	var members []string
	for _, name := range []string{`"a"`, `"b"`, `"c"`, g.pick(`"é\""`, `"\u00e9\""`, `"\u00E9\u0022"`)} {
		if g.IntN(8) > 0 {
			members = append(members, name+":"+g.value())
		}
	}
	return "{" + strings.Join(members, ",") + "}"
}

func op(name string, args ...string) string {
	return fmt.Sprintf(`{"op":%q,"args":[%s]}`, name, strings.Join(args, ","))
}

func (g generator) field() string { return string(must(filter(g.pick(sampleFields...)).MarshalJSON())) }
func (g generator) val() string   { return `{"val":` + g.value() + `}` }

func (g generator) operand(depth int) string {
	switch n := g.IntN(12); {
	case depth <= 0 || n < 5:
		return g.field()
	case n == 5:
		return g.val()
	case n == 6:
		return op("key")
	case n == 7:
		return g.condition(depth - 1)
	case n < 10:
		return op(g.pick("lower", "upper", "length", "date", "year", "epoch", "instant"), g.operand(depth-1))
	}
	return op(g.pick("add", "subtract", "multiply", "divide", "modulo", "concat", "coalesce"), g.operand(depth-1), g.operand(depth-1))
}

func (g generator) condition(depth int) string {
	comparison := g.pick("eq", "eq", "eq", "neq", "gt", "gte", "lt", "lte", "like", "ilike")
	switch n := g.IntN(18); {
	case n == 14:
		return op("in", g.pick(g.val(), g.val(), g.operand(depth)), g.field())
	case n == 15:
		return op("matches", g.operand(depth), g.pick(g.val(), `{"val":"`+g.pick("cafe", "CRE", "creme caf", "au l", "a")+`"}`))
	case n == 16:
		return op(g.pick("like", "ilike"), g.operand(depth), `{"val":"`+g.pick("a!%", "!_", "a%", "!a_")+`"}`, `{"val":"!"}`)
	case n == 17:
		at := time.Date(2024, 3, 1, 1, 30*g.IntN(3), 0, 0, time.UTC).In(time.FixedZone("", 3600*(g.IntN(25)-12)))
		return string(must(filter(g.pick("a", "b")+g.pick(" = ?", " > ?", " <= ?", " != ?", " in (?)"), at).MarshalJSON()))
	case n < 3 && depth > 0:
		return op(g.pick("and", "and", "or"), g.condition(depth-1), g.condition(depth-1))
	case n == 3 && depth > 0:
		return op("not", g.condition(depth-1))
	case n == 4:
		return op(g.pick("isNull", "isUndefined", "isNullOrUndefined"), g.operand(depth))
	case n == 5 || n == 6:
		return op("in", g.operand(depth), `{"val":[`+g.pick("", "1,2", g.value(), g.value()+","+g.value())+`]}`)
	case n == 7:
		return g.operand(depth)
	case n == 8:
		return op(comparison, g.operand(depth), g.operand(depth))
	case n == 9:
		return op(comparison, g.val(), g.operand(depth))
	}
	return op(comparison, g.operand(depth), g.val())
}

func (g generator) query(docs map[string]string, keys []string) query.Query {
	var q query.Query
	switch g.IntN(7) {
	case 0:
	case 5:
		q.Where = filter(op("and", g.pick(`{"val":true}`, g.condition(0)), op("or", g.condition(0), g.condition(0))))
	case 6:
		q.Where = filter(g.pick("a = 1 or b = 2", "a < 2 or a > 1 or $key = '7'", "2 in a or b is null", "lower(a) = 'a'", "a + b >= 3", "c like 'a%' and b > 0"))
	case 1:
		q.Where = filter(op("and", g.condition(0), g.condition(0)))
	case 2:
		q.Where = filter(g.pick("a = 1", "a in (1, 2)", "a > 0", "a >= 1 and a < 3", "a is null", "b = 1") + g.pick("", " and b > 0", " and b in (1, 2)", " and b = 1"))
	default:
		q.Where = filter(g.condition(3))
	}
	for range g.IntN(4) {
		q.OrderBy = append(q.OrderBy, query.Term{Expr: filter(g.operand(g.IntN(4) / 3)), Descending: g.IntN(2) == 0, NullsFirst: g.IntN(5) == 0})
	}
	if g.IntN(4) == 0 {
		q.OrderBy = must(query.ParseOrder(g.pick("a, b", "a desc, b desc", "b", "a, $key desc", "b desc, c",
			"a collate 'sv'", "a collate 'sv' desc, b", "b collate 'en-u-kn-ks-level1' nulls first", "lower(a) desc", "a + b")))
	}
	if g.IntN(2) == 0 {
		q.Limit, q.Offset = new(g.IntN(12)), g.IntN(3)
	}
	if g.IntN(2) == 0 {
		key := g.pick(keys...)
		if matching := evaluate(query.Query{Where: q.Where}, docs); len(matching) > 0 && g.IntN(4) > 0 {
			key = g.pick(matching...)
		}
		q.After = q.OrderBy.Cursor(q.OrderBy.Position(key, []byte(docs[key])))
	}
	return q
}

// randomTables returns the same random rows with no indexes, with SQLite's own, with
// keyed ones, and with keyed ones after another program has written and rows have expired.
func randomTables(t *testing.T, g generator) (tables [4]*table, docs map[string]string, keys []string) {
	docs = map[string]string{}
	for i := range tables {
		tb := newTable(t, "c\x00'")
		if tables[i], tb.asKeyed = tb, i > 1; i == 0 {
			continue
		}
		for _, fields := range []string{"a", "a, b", "b desc, c", "c.x nulls first", "c[0]", `"é"""`} {
			tb.index(fields, "", false)
		}
		tb.index("c", "b = 1", false)
		tb.index("b", "a > 0.1 and c is not null and $key != 'a\x00'", false)
		if !tb.asKeyed {
			continue
		}
		for _, fields := range []string{"each(a)", "each(b)", "words(a)", "words(c)", "lower(a)", "a + b", "instant(b)", "a collate 'sv'", "a, b collate 'en-u-kn-ks-level1'"} {
			tb.index(fields, "", false)
		}
		tb.index("b", "c like 'a%'", false)
	}
	for i := range 90 {
		key, first := g.pick("a", "A", "é", "a\x00", "a\x01", "")+fmt.Sprint(i), g.doc()
		docs[key], keys = g.pick(first, g.doc()), append(keys, key)
		for j, tb := range tables {
			tb.put(key, first)
			tb.replace(key, first, docs[key], j == 3 && i%4 == 0)
		}
	}
	last := tables[3]
	last.expiredBy = 10
	for i, key := range keys[:9] { // only the new rows' have passed, and are of their versions
		last.put("expired"+key, g.doc())
		must(last.db.Exec("INSERT INTO hostd_expiry VALUES(?1, 'expired' || ?2, 1, 10), (?1, ?2, ?3, ?4)", last.collection, key, i%2, 10+i%2))
	}
	return tables, docs, keys
}

func TestGoAndSQLAgree(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(1, 2))}
	tables, docs, keys := randomTables(t, g)
	for range 1000 {
		q := g.query(docs, keys)
		want, count := evaluate(q, docs), len(evaluate(query.Query{Where: q.Where}, docs))
		for i, tb := range tables {
			if got := tb.keys(q); !slices.Equal(got, want) {
				t.Fatalf("%s on table %d:\nSQL %q\nGo  %q", q.Canonical(), i, got, want)
			}
			if got := tb.count(q.Where); got != count {
				t.Fatalf("%s on table %d: SQL counts %d, Go %d", q.Where, i, got, count)
			}
		}
	}
}

func TestPagesOfOneRowVisitEveryLongNumberOnce(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(3, 4))}
	tb, docs := newTable(t, "c"), map[string]string{}
	tb.index("n", "", false)
	// Rounding all the digits of these gives another float64 than SQLite reads.
	numbers := []string{"9007199254740993.0000001", "1.00000000000000011102230246251565404236316680908203126"}
	for range 50 {
		numbers = append(numbers, fmt.Sprintf("%d%s%d", g.Int64()|1, g.pick(".", ""), g.Int64()))
	}
	for i, n := range numbers {
		docs[fmt.Sprint(i)] = `{"n":` + n + `}`
		tb.put(fmt.Sprint(i), docs[fmt.Sprint(i)])
	}
	q := query.Query{OrderBy: must(query.ParseOrder("n"))}
	want := evaluate(q, docs)
	q.Limit = new(1)
	for _, key := range want {
		if got := tb.keys(q); !slices.Equal(got, []string{key}) {
			t.Fatalf("got %q, want %s", got, docs[key])
		}
		q.After = q.OrderBy.Cursor(q.OrderBy.Position(key, []byte(docs[key])))
	}
}
