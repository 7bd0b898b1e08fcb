package query_test

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/hostd/hostd/internal/query"
)

func TestAnswersMatchTanStackDB(t *testing.T) {
	var file struct {
		Rows []struct {
			Key   string
			Value jsontext.Value
		}
		Cases []struct {
			Name    string
			Query   query.Query
			Ordered bool
			Keys    []string
		}
	}
	if err := json.Unmarshal(must(os.ReadFile("testdata/query-cases.json")), &file); err != nil || len(file.Cases) != 47 {
		t.Fatalf("%d cases: %v", len(file.Cases), err)
	}
	plain, indexed, docs := newTable(t, "c"), newTable(t, "c"), map[string]string{}
	for _, field := range []string{"name", "age", "ok", "mix", "addr.city", "tags[0]", `"odd key"`, "at", "big"} {
		indexed.index(field, "", false)
	}
	for _, row := range file.Rows {
		docs[row.Key] = string(must(jsontext.AppendFormat(nil, row.Value)))
		plain.put(row.Key, docs[row.Key])
		indexed.put(row.Key, docs[row.Key])
	}
	for _, c := range file.Cases {
		if !c.Ordered {
			slices.Sort(c.Keys)
		}
		for way, got := range map[string][]string{"SQL": plain.keys(c.Query), "indexes": indexed.keys(c.Query), "Go": evaluate(c.Query, docs)} {
			if !slices.Equal(got, c.Keys) {
				t.Errorf("%s, with %s: got %q, want %q", c.Name, way, got, c.Keys)
			}
		}
	}
}

// evaluate answers q without SQLite.
func evaluate(q query.Query, docs map[string]string) []string {
	keys, positions := []string{}, map[string]query.Position{}
	for key, doc := range docs {
		positions[key] = q.OrderBy.Position(key, []byte(doc))
		if q.Where.Match(key, []byte(doc)) && (q.After == "" || q.OrderBy.Compare(positions[key], must(q.OrderBy.ParseCursor(q.After))) > 0) {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b string) int { return q.OrderBy.Compare(positions[a], positions[b]) })
	keys = keys[min(q.Offset, len(keys)):]
	if q.Limit != nil {
		keys = keys[:min(*q.Limit, len(keys))]
	}
	return keys
}

func TestFiltersMeanWhatTheManualSays(t *testing.T) {
	const doc = `{"a\u0000b":1,"a":2,"n":7,"f":2.5,"s":"Émile","t":true,"nil":null,"tags":["x",["y"]],"o":{"0":"zero"},` +
		`"at":"2024-02-29T23:30:15.5-02:00","q\"'\\":"x\u0000y","\u00e9":1,"$key":"field","max":9223372036854775807}`
	tb := newTable(t, "c")
	tb.put("k\x00", doc)
	for want, filters := range map[string][]string{
		"true": {
			"n == 7 AND n <> 8 aNd NOT n != 7.0", "t", "a = 2", "\"a\x00b\" = 1", `é = 1`, "\"q\"\"'\\\" = 'x\x00y'",
			"$key = 'k\x00'", `"$key" = 'field'`, "length($key) = 2", "tags[1][0] = 'y'", "tags.1.0 = 'y'", "o[0] = 'zero'",
			"s ilike 'éM_L%'", "s not like 'é%'", "lower(s) = 'émile'", "UPPER(s) = 'ÉMILE'", "length(s) = 5", "length(tags) = 2",
			"concat(s, '-', n, nil) = 'Émile-7'", "coalesce(nil, none, n) = 7", "n != '7'", "t != 1",
			"1 + n * 2 = 15", "n / 2 = 3.5", "n % 4 = 3", "-n = -7", "n-1 = 6", "f > .5", "max - 1 = 9223372036854775806", "max + 1 > max",
			"nil is null", "none is null", "none is missing", "nil is not missing", "nil.deep is not missing", "n / 0 is null",
			"date(at) = '2024-03-01'", "datetime(at) = '2024-03-01T01:30:15.500Z'", "year(at) = 2024 and month(at) = 3 and day(at) = 1",
			"hour(at) = 1 and minute(at) = 30 and second(at) = 15 and weekday(at) = 5", "epoch('1970-01-02') = 86400",
			"n in (1, 7.0)", "n not in ['7']", "n = 7 or nil = 1", "t or t and not t",
		},
		"false":   {"n = '7'", "t = 1", "tags = '[\"x\",[\"y\"]]'", "n like '7'", "n = 1 and nil = 1", "n in ()", "\"q\"\"'\\\" = 'x'"},
		"unknown": {"n < '8'", "nil = null", "none != 1", "n", "n in (1, null)", "nil in ()", "s + 1 > 0", "year(s) = 1", "t and nil"},
	} {
		for _, text := range filters {
			for negation, truth := range map[string]string{"": "true", "not": "false"} {
				e := filter(negation + "(" + text + ")")
				if inGo, inSQL := e.Match("k\x00", []byte(doc)), tb.count(e) == 1; inGo != (want == truth) || inSQL != inGo {
					t.Errorf("%q is %s, but %q gives %t in Go and %t in SQL", text, want, e, inGo, inSQL)
				}
			}
		}
	}
}

func TestValuesAndNamesNeverBecomeSQL(t *testing.T) {
	const evil = `'); DROP TABLE hostd_rows; --"]?1`
	tb := newTable(t, evil+"\x00")
	field := `"` + strings.ReplaceAll(evil, `"`, `""`) + `"`
	tb.index(field, field+" > '"+strings.ReplaceAll(evil[:9], "'", "''")+"'", true)
	tb.index(field, "", false)
	tb.put(evil, string(must(json.Marshal(map[string]string{evil: evil}))))
	tb.put("other", `{}`)
	for _, text := range []string{field + " = ?", "$key = ?", "concat(" + field + ") like ?"} {
		if got := tb.keys(query.Query{Where: filter(text, evil)}); !slices.Equal(got, []string{evil}) {
			t.Errorf("%s: got %q", text, got)
		}
	}
}

func TestFiltersAtTheLimitsRun(t *testing.T) {
	tb := newTable(t, "c")
	tb.index("n", "", false)
	tb.put("k", `{"n":1,"t":true,"a":[[[[[1]]]]]}`)
	numbers := make([]int, 9000)
	for i := range numbers {
		numbers[i] = i
	}
	for _, e := range []query.Expr{
		filter("n in ?", numbers),
		filter("n = 1" + strings.Repeat(" or n = 0", 1500)),
		filter(strings.Repeat("not ", 64) + "t"),
		filter(strings.Repeat("(", 63) + "t" + strings.Repeat(" = t)", 63)),
		filter("n" + strings.Repeat(" + 1", 63) + " = 64"),
		filter("a[0][0][0][0][0] = 1"),
	} {
		if n := tb.count(e); n != 1 {
			t.Errorf("%.60s: %d rows", e, n)
		}
	}
}
