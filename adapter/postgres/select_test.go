package postgres

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hostd/hostd/internal/dev/pgtest"
	"github.com/hostd/hostd/internal/query"
)

func TestNarrowingOnTheServerUsesIndexesAndLosesNoMatch(t *testing.T) {
	db := pgtest.Parallel(t)
	upstream, _ := New(db.URL())
	l, err := upstream.connect(t.Context(), "s", true)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	db.Exec(t, `CREATE INDEX by_value ON hostd.rows (scope, collection, (hostd.doc(value) #> '{v}'));
		CREATE INDEX by_text ON hostd.rows (scope, collection, (hostd.doc(value) #>> '{v}') COLLATE "C");
		SELECT hostd.write('s', 'many', array_agg(i::text), array_agg(json_build_object('v', i))) FROM generate_series(1, 1000) i; ANALYZE`)
	for filter, index := range map[string]string{"v = 5": "by_value", "v in ('a', 7)": "by_value", "v > 998": "by_value", "v > 'x'": "by_text"} {
		where, _ := query.Parse(filter)
		narrow := narrowing{}
		condition, _ := narrow.filter(where)
		plan := db.Strings(t, "EXPLAIN SELECT * FROM hostd.rows WHERE scope = 's' AND collection = 'many' AND "+condition, narrow.args...)
		if !strings.Contains(fmt.Sprint(plan), index) {
			t.Errorf("%s does not use the index %s: %s", filter, index, plan)
		}
	}
	values := []string{`1`, `1.0`, `1.00000000000000000001`, `-0`, `2.5`, `9007199254740993`, `9007199254740992.0`, `1e-400`,
		`"1"`, `"a"`, `"B"`, `"é"`, `"a\u0000"`, `"a\u0001"`, `"';--"`, `true`, `false`, `null`, `[1]`, `{"0":1}`}
	var keys, docs []string
	for i, value := range values {
		keys, docs = append(keys, fmt.Sprintf("%02d", i)), append(docs, `{"v":`+value+`}`)
	}
	db.Exec(t, "SELECT hostd.write('s', 'c', $1, $2::text[]::json[])", keys, docs)
	filters := []string{`v[0] = 1`, `v in (1, 'a', true)`, `v = 1 or v like 'a%'`, `not v = 1 and 2 > v`, `{"op":"gt","args":[{"op":"key","args":[]},{"val":"07"}]}`}
	for _, value := range values {
		for op := range mirrored {
			filters = append(filters, fmt.Sprintf(`{"op":%q,"args":[{"ref":["v"]},{"val":%s}]}`, op, value))
		}
	}
	for i, filter := range filters {
		where, err := query.Parse(filter)
		if err != nil {
			t.Fatal(err)
		}
		limit := []int{-1, 2}[i%2]
		var got, want []string
		for i, key := range keys {
			if where.Match(key, []byte(docs[i])) && len(want) != limit {
				want = append(want, key)
			}
		}
		found, _, err := l.selectRows(t.Context(), "c", where, nil, limit)
		for _, row := range found {
			got = append(got, row.key)
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v; want %v", filter, got, err, want)
		}
	}
}
