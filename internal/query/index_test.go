package query_test

import (
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/hostd/hostd/internal/query"
)

func TestIndexesServeEqualityRangeAndOrderWithoutSorting(t *testing.T) {
	tb := newTable(t, "c")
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
			plan := tb.plan(q)
			ok := strings.Contains(plan, tb.indexes[c.index].ID("c")) && strings.Contains(plan, c.seek)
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

func TestIndexRefusesWhatPlainSQLiteCannotCompute(t *testing.T) {
	for _, c := range [][2]string{{"", ""}, {"lower(a)", ""}, {"$key", ""}, {"a, a desc", ""}, {"a", "b like 'x%'"}, {"a", "a = b"}} {
		if (query.Index{Fields: must(query.ParseOrder(c[0])), Where: filter(c[1])}).Validate() == nil {
			t.Errorf("%q was accepted", c)
		}
	}
}

func TestIndexedFileStaysWholeForTheSystemsSQLite(t *testing.T) {
	if _, err := exec.LookPath("sqlite3"); err != nil {
		t.Skip("no sqlite3 command")
	}
	_, tb, _, _ := randomTables(t, generator{rand.New(rand.NewPCG(5, 6))})
	out, err := exec.Command("sqlite3", tb.path, "PRAGMA integrity_check; UPDATE hostd_rows SET key = key || 'x'; REINDEX").CombinedOutput()
	if err != nil || string(out) != "ok\n" {
		t.Fatalf("%v: %s", err, out)
	}
	var verdict string
	if err := tb.db.QueryRow("PRAGMA integrity_check").Scan(&verdict); err != nil || verdict != "ok" {
		t.Fatalf("after sqlite3 wrote: %v %s", err, verdict)
	}
}
