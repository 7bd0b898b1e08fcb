package query_test

import (
	"encoding/json"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hostd/hostd/internal/query"
)

func TestIndexesServeEqualityRangeAndOrderWithoutSorting(t *testing.T) {
	t.Run("SQLite's own", func(t *testing.T) { servesWithoutSorting(t, false) })
	t.Run("keyed", func(t *testing.T) { servesWithoutSorting(t, true) })
}

func servesWithoutSorting(t *testing.T, keyed bool) {
	tb := newTable(t, "c")
	tb.asKeyed = keyed
	tb.index("age", "", false)
	tb.index("city, score desc", "", false)
	tb.index("due", "not done", false)
	tb.index("email", "", true)
	const doc = `{"age":30,"city":"Oslo","score":5,"due":1,"email":"a"}`
	for _, c := range []struct {
		where, order string
		index        int
		seek         string
		maySort      bool
	}{
		{"age = 30", "", 0, "(<expr>=? AND <expr>=?", false},
		{"age is null", "", 0, "(<expr>=? AND <expr>=?", false},
		{"age in (1, 2)", "", 0, "(<expr>=? AND <expr>=?", true},
		{"30 <= age", "", 0, "(<expr>=? AND <expr>>?)", true},
		{"age > 1 and age < 40", "age", 0, "(<expr>=? AND <expr>>? AND <expr><?)", false},
		{"age > 1", "age desc", 0, "(<expr>=? AND <expr>>?", false},
		{"", "age", 0, "", false},
		{"", "age desc", 0, "", false},
		{"", "age nulls first", 0, "", true},
		{"name like '%a'", "age desc, $key", 0, "", false},
		{"city like 'Os%'", "", 1, "(<expr>=? AND <expr>>? AND <expr><?)", true},
		{"city = 'Oslo'", "score desc", 1, "(<expr>=? AND <expr>=?", false},
		{"city = 'Oslo' and score > 1", "score", 1, "(<expr>=? AND <expr>=? AND <expr>=? AND <expr>>?", false},
		{"", "city, score desc", 1, "", false},
		{"", "city desc, score", 1, "", false},
		{"age != 1 and not done", "due", 2, "", false},
		{"email = 'a'", "", 3, "(<expr>=? AND <expr>=?", true},
		{"", "email desc", 3, "", false},
	} {
		q := query.Query{Where: filter(c.where), OrderBy: must(query.ParseOrder(c.order)), Limit: new(20)}
		for _, q.After = range []string{"", q.OrderBy.Cursor(q.OrderBy.Position("k", []byte(doc)))} {
			plan := entryColumns.ReplaceAllString(tb.plan(q), "<expr>")
			ok := strings.Contains(plan, tb.ids()[c.index]) && strings.Contains(plan, c.seek)
			if !c.maySort {
				ok = ok && !strings.Contains(plan, "TEMP B-TREE")
				if q.After != "" {
					ok = ok && strings.Contains(plan, "key>?") && !strings.Contains(plan, "SCAN hostd_rows")
				}
			}
			if !ok || c.order != "" && strings.Contains(plan, "TEMP B-TREE FOR ORDER BY") && q.After == "" {
				t.Errorf("where %q order %q after %q:\n%s", c.where, c.order, q.After, plan)
			}
		}
	}
	for _, where := range []string{"due = 1", "$key = 'k' and age = 30", "score = 1"} {
		if plan := tb.plan(query.Query{Where: filter(where)}); !strings.Contains(plan, "hostd_rows_key") {
			t.Errorf("%s should use the key index:\n%s", where, plan)
		}
	}
}

var entryColumns = regexp.MustCompile(`\b[rv]\d\b`)

func TestComputedIndexesAndOrAreSearchedAndNothingIsScanned(t *testing.T) {
	tb := newTable(t, "c")
	tb.asKeyed = true
	for _, fields := range []string{"lower(email)", "each(labels)", "words(title)", "name collate 'sv'", "age", "due", "instant(at)", "path"} {
		tb.index(fields, "", false)
	}
	now := time.Now()
	for _, c := range []struct {
		where, order string
		args         []any
		indexes      []int
	}{
		{"lower(email) = 'a'", "", nil, []int{0}},
		{"'bug' in labels and age != 1", "", nil, []int{1}},
		{"matches(title, 'cafe cr')", "", nil, []int{2}},
		{"matches(title, 'cre')", "", nil, []int{2}},
		{"", "name collate 'SV' desc", nil, []int{3}},
		{"age = 1 or 'bug' in labels or $key = 'k'", "", nil, []int{1, 4}},
		{"done and (age < 1 or age > 9 and due = 1)", "name", nil, []int{4, 5}},
		{"due > ?", "", []any{now}, []int{5}},
		{"due in ?", "", []any{[]time.Time{now}}, []int{5}},
		{"at > ?", "instant(at)", []any{now}, []int{6}},
		{`path like '/my\_proj/%' escape '\'`, "", nil, []int{7}},
	} {
		for _, limit := range []*int{nil, new(20)} {
			plan := tb.plan(query.Query{Where: filter(c.where, c.args...), OrderBy: must(query.ParseOrder(c.order)), Limit: limit})
			for _, i := range c.indexes {
				if !strings.Contains(plan, tb.ids()[i]) || strings.Contains(plan, "(collection=?)") || c.where != "" && strings.Contains(plan, "SCAN hostd_") {
					t.Errorf("where %q order %q:\n%s", c.where, c.order, plan)
				}
			}
		}
	}
}

func TestARowWithTooManyValuesToListIsStillFound(t *testing.T) {
	tb := newTable(t, "c")
	tb.asKeyed = true
	tb.index("each(a)", "", false)
	many := make([]int, 50_001)
	for i := range many {
		many[i] = i
	}
	doc := must(json.Marshal(map[string][]int{"a": many}))
	tb.put("many", string(doc))
	tb.put("few", `{"a":[7]}`)
	if _, came := tb.keyed[0].Changes("many", query.Stored{}, query.Stored{Document: doc}); len(came) != 1 {
		t.Errorf("it has %d entries", len(came))
	}
	for where, want := range map[string]string{"7 in a": "few many", "8 in a": "many", "-1 in a": ""} {
		if got := strings.Join(tb.keys(query.Query{Where: filter(where)}), " "); got != want {
			t.Errorf("%s gives %q", where, got)
		}
	}
}

func TestUniqueIndexRefusesEqualValuesOnly(t *testing.T) {
	tb := newTable(t, "c")
	tb.index("v", "gone is null", true)
	for _, doc := range []string{`{"v":1}`, `{"v":true}`, `{"v":"1"}`, `{"v":[1]}`, `{"v":"[1]"}`, `{"v":"a"}`, `{"v":"a\u0000"}`,
		`{"v":null}`, `{"v":null,"x":1}`, `{}`, `{"v":1,"gone":true}`} {
		tb.put(doc, doc)
	}
	for _, doc := range []string{`{"v":1.0}`, `{"v":"\u0061"}`} {
		if err := tb.insert(doc, doc); err == nil || !strings.Contains(err.Error(), tb.indexes[0].ID("c")) {
			t.Errorf("%s: %v", doc, err)
		}
	}
}

func TestAUniqueIndexRefusesWhatPlainSQLiteCannotCompute(t *testing.T) {
	for _, c := range [][2]string{{"lower(a)", ""}, {"a collate 'sv'", ""}, {"each(a)", ""}, {"a", "b like 'x%'"}, {"a", "a = b"}} {
		x := query.Index{Fields: must(query.ParseOrder(c[0])), Where: filter(c[1])}
		if err := x.Validate(); err != nil {
			t.Errorf("%q: %v", c, err)
		}
		if x.Unique = true; x.Validate() == nil {
			t.Errorf("%q was accepted as unique", c)
		}
	}
}

func TestAnIndexThatMakesNoSenseIsRefused(t *testing.T) {
	for _, fields := range []string{"", "$key", "a, a desc", "each(a), b", "words(a) desc", "concat(a, a, a, a, a)"} {
		if (query.Index{Fields: must(query.ParseOrder(fields))}).Validate() == nil {
			t.Errorf("%q was accepted", fields)
		}
	}
}

func TestIndexedFileStaysWholeForTheSystemsSQLite(t *testing.T) {
	if _, err := exec.LookPath("sqlite3"); err != nil {
		t.Skip("no sqlite3 command")
	}
	tables, _, _ := randomTables(t, generator{rand.New(rand.NewPCG(5, 6))})
	tb := tables[1]
	out, err := exec.Command("sqlite3", tb.path, "PRAGMA integrity_check; UPDATE hostd_rows SET key = key || 'x'; REINDEX").CombinedOutput()
	if err != nil || string(out) != "ok\n" {
		t.Fatalf("%v: %s", err, out)
	}
	var verdict string
	if err := tb.db.QueryRow("PRAGMA integrity_check").Scan(&verdict); err != nil || verdict != "ok" {
		t.Fatalf("after sqlite3 wrote: %v %s", err, verdict)
	}
}
