package query_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/hostd/hostd/internal/query"
)

func groupsOf(tally *query.Tally, q query.Query) string {
	var docs []string
	tally.Each(q, func(_ string, doc []byte) bool { docs = append(docs, string(doc)); return true })
	return strings.Join(docs, " ")
}

func TestGroupsAndTheirTotals(t *testing.T) {
	docs := []string{
		`{"s":"a","n":0.1,"l":["x","y","x"]}`, `{"s":"a","n":0.2,"l":["x"]}`, `{"s":"a","n":"text"}`, `{"s":null,"n":9223372036854775807}`,
		`{"n":-1,"p":{"q":["\""]}}`, `{"s":1,"n":null}`, `{"s":1.0}`,
	}
	for _, c := range [][4]string{
		{"s", "count(*), count(n) as known, sum(n), avg(n)", "", `{"s":1,"count":2,"known":0,"sum":0,"avg":null} {"s":"a","count":3,"known":3,"sum":0.3,"avg":0.15} ` +
			`{"s":null,"count":2,"known":2,"sum":9223372036854775806,"avg":4611686018427387903}`},
		{"", "min(n), max(n)", "", `{"min":-1,"max":"text"}`},
		{"each(l)", "", "count", `{"l":"y","count":1} {"l":"x","count":2}`},
		{"p.q", "", "p.q nulls first", `{"p.q":null,"count":6} {"p.q":["\""],"count":1}`},
		{`[{"expr":"s = 'a'","as":"is"}]`, `[{"op":"max","expr":{"ref":["s"]}}]`, `"is" desc`, `{"is":true,"max":"a"} {"is":false,"max":1} {"is":null,"max":null}`},
	} {
		q := must(query.Text{GroupBy: c[0], Select: c[1], OrderBy: c[2]}.Parse())
		tally := query.NewTally(q.Grouping, false)
		for i, doc := range docs {
			tally.Put(fmt.Sprint(i), []byte(doc))
		}
		if got := groupsOf(tally, q); got != c[3] {
			t.Errorf("%q:\ngot  %s\nwant %s", c[:3], got, c[3])
		}
	}
}

func TestABadGroupingPointsAtItsFault(t *testing.T) {
	for want, text := range map[string]query.Text{
		"column 10: expected count, sum": {Select: "count(), total(n)"},
		"column 1: sum needs a field":    {Select: "sum()"},
		"column 9: two fields":           {Select: "sum(a), sum(b)"},
		"column 3: expected as":          {GroupBy: "a b"},
		"column 10: only one":            {GroupBy: "each(a), each(b)"},
		"column 1: only a field":         {GroupBy: "'a'"},
		"a group has only a, count":      {GroupBy: "a", OrderBy: "b"},
		"the op of select":               {Select: `[{"op":"median"}]`},
	} {
		if _, err := text.Parse(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %s", text, err, want)
		}
	}
}

func TestALiveTallyEqualsAFreshOneWhateverCameAndWent(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(7, 8))}
	for _, by := range []string{"", "a", "each(c), b is null"} {
		q := must(query.Text{GroupBy: by, Select: "count(), count(b) as n, sum(b), avg(b), min(b), max(b)"}.Parse())
		live, docs := query.NewTally(q.Grouping, true), map[string]string{}
		for range 300 {
			if key := fmt.Sprint(g.IntN(30)); g.IntN(3) == 0 {
				delete(docs, key)
				live.Remove(key)
			} else {
				docs[key] = g.doc()
				live.Put(key, []byte(docs[key]))
			}
			fresh := query.NewTally(q.Grouping, false)
			for key, doc := range docs {
				fresh.Put(key, []byte(doc))
			}
			if got, want := groupsOf(live, q), groupsOf(fresh, q); got != want {
				t.Fatalf("by %q:\nlive  %s\nfresh %s", by, got, want)
			}
		}
	}
}
