package query_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/hostd/hostd/internal/query"
)

func ExampleParse() {
	adults, _ := query.Parse("age >= ? and city in ?", 18, []string{"Oslo", "Bergen"})
	fmt.Println(adults.Match("ann", []byte(`{"age":30,"city":"Oslo"}`)))

	_, err := query.Parse("名前 = 'x' and and b")
	fmt.Println(err)
	// Output:
	// true
	// syntax error at column 14: expected a field or a value, found "and"
	//   名前 = 'x' and and b
	//                  ^
}

func TestSyntaxErrorsNameColumnAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                       "column 1: expected a field or a value, found the end",
		"age >":                  "column 6: expected a field or a value",
		"name = 'Al":             "column 8: this quote is never closed",
		"a = 1 && b = 2":         "column 7: unexpected '&'; write and",
		"(a = 1":                 "column 7: expected )",
		"a = 1 b":                "column 7: expected an operator or the end",
		"a < b < c":              "column 7: expected an operator or the end",
		"a is 1":                 "column 6: expected null or missing",
		"a not 1":                "column 7: expected in, like or ilike",
		`a in ("x")`:             "column 7: the list of in holds only values",
		"lowr(a) = 1":            `column 1: there is no operator "lowr"`,
		"x = lower(a, b)":        "column 5: lower takes 1 argument, not 2",
		"a[-1] = 1":              "column 3: expected a field's name or an array position",
		"a like 'x' escape 'ab'": "column 12: escape needs one character",
		"a like 'x!' escape '!'": "column 13: the pattern ends in its escape",
		"each(a) = 1":            "column 9: each(…) can only be a whole index",
		"words(a)":               "column 1: words(…) can only be",
		"1 in (tags)":            "a field with an array needs no brackets",
		"a = ?":                  "column 5: no value is given",
		"a = 1 and\n b >":        "line 2, column 5",
	} {
		_, err := query.Parse(text)
		if syntax := new(*query.SyntaxError); !errors.As(err, syntax) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestBadFiltersAreRefusedByName(t *testing.T) {
	const n = 100_000
	for _, c := range [][2]string{
		{strings.Repeat("(", n), "64 levels"},
		{strings.Repeat("not ", n), "64 levels"},
		{strings.Repeat("-", n), "64 levels"},
		{"1" + strings.Repeat("+1", n), "64 levels"},
		{strings.Repeat(`{"op":"not","args":[`, n), "64 levels"},
		{"a" + strings.Repeat(" or a", n), "at most 10000"},
		{"a" + strings.Repeat(".a", n), "256 names"},
		{"a" + strings.Repeat("[0]", 6), "5 array positions"},
		{strings.Repeat("a", n), "4096 bytes"},
		{`{"age":30}`, `unknown member "age"`},
		{`{"op":"eq","args":[{"val":1}]}`, "2 arguments"},
		{`{"op":"in","args":[{"ref":["a"]},{"val":1}]}`, "list of values"},
		{`{"ref":[]}`, "1 to 256"},
		{`{"ref":["a"],"val":1}`, "each part"},
		{`{"val":1} x`, "follows"},
	} {
		if _, err := query.Parse(c[0]); err == nil || !strings.Contains(err.Error(), c[1]) || len(err.Error()) > 500 {
			t.Errorf("%.30s: got %v, want %s", c[0], err, c[1])
		}
	}
	for _, args := range [][]any{{1, 2}, {math.NaN()}, {"\xff"}} {
		if _, err := query.Parse("a = ?", args...); err == nil {
			t.Errorf("%v was bound", args)
		}
	}
}

func TestBoundValuesKeepTheirTypeAndDigits(t *testing.T) {
	e := filter("a = ? and b = ? and c = ? and d = ? and '?' = e",
		int64(math.MaxInt64), time.Date(2024, 1, 2, 3, 4, 5, 0, time.UTC), json.Number("1.5"), json.RawMessage(`[1, 2]`))
	if !e.Match("k", []byte(`{"a":9223372036854775807,"b":"2024-01-02T03:04:05Z","c":1.5,"d":[1,2],"e":"?"}`)) {
		t.Errorf("%s does not match", e)
	}
}

func TestCanonicalIsEqualExactlyForTheSameSubset(t *testing.T) {
	seen := map[string]int{}
	for i, group := range [][]string{
		{"a > 1", "1.0 < a", `{"args":[{"ref":["a"]},{"val":1e0}],"op":"gt"}`},
		{"a >= 1"}, {"a < 1"}, {"a > '1'"}, {"a.b > 1"}, {`"a.b" > 1`},
		{"a and (b and c)", "c AND b and a and a"},
		{"a or b or c"},
		{"a in (2, 1, 1)", "a in [1.0, 2]"},
		{"a in (1, 2, null)"},
		{"a != 1", "not a == 1"},
	} {
		for j, text := range group {
			canonical := filter(text).Canonical()
			if other, known := seen[canonical]; known != (j > 0) || known && other != i {
				t.Errorf("%s has the canonical form %s", text, canonical)
			}
			seen[canonical] = i
		}
	}
}

func TestOrderReadsTextAndJSON(t *testing.T) {
	const want = `[{"expr":{"ref":["age"]},"direction":"desc","nulls":"first"},{"expr":{"ref":["name"]},"direction":"asc","nulls":"last"}]`
	for _, text := range []string{"age DESC nulls first, name asc", want} {
		if got := string(must(json.Marshal(must(query.ParseOrder(text))))); got != want {
			t.Errorf("%s: got %s", text, got)
		}
	}
	for _, text := range []string{"age down", "age,", "'age'", "age nulls", `[{}]`, `[{"expr":"a","direction":"up"}]`} {
		if _, err := query.ParseOrder(text); err == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}

func TestCursorOfAnotherOrderIsRefused(t *testing.T) {
	up, down := must(query.ParseOrder("a")), must(query.ParseOrder("a desc"))
	for _, after := range []string{up.Cursor(up.Position("k", []byte("{}"))), "junk"} {
		if (query.Query{OrderBy: down, After: after}).Validate() == nil {
			t.Errorf("%s was accepted", after)
		}
	}
}

func FuzzParsedFiltersSurviveBothForms(f *testing.F) {
	for _, seed := range []string{
		"age >= 30 and (addr.city = 'Oslo' or name ilike 'a%') and tag not in ('x', 'y')",
		`"odd key".0['x'] is not null or -tags[0] * (2 - .5e1) % 3 <> length($key)`,
		`'a' in tags and b not in coalesce(c, d) or a like 'x!%' escape '!' and matches(a, 'b c') and instant(a) > '2024-01-01'`,
		`not isNull("not") = (a is missing) and concat(a, 'it''s') like lower(b)`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		e, err := query.Parse(text)
		if err != nil {
			_ = err.Error()
			return
		}
		e.Match("k", []byte(`{"a":1,"b":"x","tags":[1]}`))
		must(query.Table{Collection: "c"}.Select(query.Query{Where: e}))
		forms := []string{string(must(e.MarshalJSON()))}
		// Printing adds parentheses, which count as levels.
		if strings.Count(e.String(), "(") < 30 && !strings.Contains(text, "{") {
			forms = append(forms, e.String())
		}
		for _, form := range forms {
			if again, err := query.Parse(form); err != nil || again.Canonical() != e.Canonical() {
				t.Fatalf("%q came back from %q as %q: %v", text, form, again, err)
			}
		}
	})
}
