package query_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hostd/hostd/internal/query"
)

func TestMembershipEscapesAndWords(t *testing.T) {
	const doc = `{"labels":["bug",2,[1],"a\u0000"],"holes":[null,1],"name":"bug","path":"/my_proj/50%","title":"Café Crème: l'ŒUF à Tromsø, STRASSE 東京都 ﬁn",` +
		`"escape":1,"collate":2,"as":3,"matches":4,"each":5,"words":6}`
	for where, want := range map[string]string{
		"'bug' in labels": "true", "2.0 in labels": "true", "name in labels": "true", "'2' in labels": "false", "1 in labels": "false",
		"'a\x00' in labels": "true", "'x' not in labels": "true", "1 in holes": "true", "2 in holes": "unknown", "'bug' in name": "unknown",
		"'bug' in none": "unknown", "null in labels": "unknown", "'bug' not in coalesce(none, labels)": "false",

		`path like '/my\_proj/%' escape '\'`: "true", `path like '/my\_proj/5\%' escape '\'`: "false", `path like '%!%' escape '!'`: "true",
		`name like 'b!_g' escape '!'`: "false", `path ilike '/MYx_PROJ%' escape 'x'`: "true", `path not like '%%%' escape '%'`: "unparsed",

		"matches(title, 'cafe cre')": "true", "matches(title, 'CRÈME caf')": "true", "matches(title, 'caf creme')": "false",
		"matches(title, 'reme')": "false", "matches(title, 'oeuf tromso straße fin')": "true", "matches(title, '東京')": "true",
		"matches(title, ' * ')": "false", "matches(title, '" + strings.Repeat("a ", 513) + "')": "unparsed", "matches(labels, 'bu')": "true", "matches(each, '5')": "false", "matches(none, 'a')": "unknown",
		"matches(title, 'cafe\u0301')": "true",

		"escape + collate + as + matches + each + words = 21": "true", "name like escape escape 'e'": "false",
	} {
		got := "unknown"
		if e, err := query.Parse(where); err != nil {
			got = "unparsed"
		} else if e.Match("k", []byte(doc)) {
			got = "true"
		} else if filter("not ("+where+")").Match("k", []byte(doc)) {
			got = "false"
		}
		if got != want {
			t.Errorf("%s is %s, want %s", where, got, want)
		}
	}
}

// The wanted orders are those of ICU, by way of JavaScript's Intl.Collator. = joins texts that tie.
func TestCollationsSortAsTheirLanguagesDo(t *testing.T) {
	for tag, want := range map[string]string{
		"en":                "a A á Å b z Z",
		"sv":                "a A b z Å ä ö",
		"nb-NO":             "a z æ ø å",
		"no":                "a z æ ø å",
		"sr-Latn":           "c cz č ć d",
		"de":                "ä ad af z",
		"de-u-co-phonebk":   "ad ä af z",
		"en-u-kn":           "file0_1 file1_1 file02=file2 file10 file99999999999999999999 filea",
		"en-u-ks-level1":    "a=A=á=Á b",
		"en-u-ks-level2":    "a=A á=Á b",
		"en-u-kc-ks-level1": "a=á A=Á ab Ab b",
		"sv-u-kn-ks-level1": "a2=A2 a10 z å=Å",
		"fr":                "e\u0301=\u00e9 f",
	} {
		order := must(query.ParseOrder("v collate '" + tag + "'"))
		place := func(text string) query.Position {
			return order.Position("k", must(json.Marshal(map[string]string{"v": text})))
		}
		groups := strings.Fields(want)
		for i, group := range groups {
			tied := strings.Split(group, "=")
			if slices.ContainsFunc(tied, func(text string) bool { return order.Compare(place(text), place(tied[0])) != 0 }) ||
				i > 0 && order.Compare(place(strings.Split(groups[i-1], "=")[0]), place(tied[0])) >= 0 {
				t.Errorf("%s: %s is not in its place in %s", tag, group, want)
			}
		}
	}
}

func TestACollationIsTheSameInBothForms(t *testing.T) {
	const want = `[{"expr":{"ref":["v"]},"direction":"desc","nulls":"last","locale":"sv-SE","numeric":true,"sensitivity":"case"}]`
	for _, text := range []string{want, "v collate 'SV_se-u-ks-level1-kc-true-kn' desc", `[{"expr":"v","direction":"desc","locale":"sv-SE-u-kn","sensitivity":"case"}]`} {
		order := must(query.ParseOrder(text))
		if got := string(must(json.Marshal(order))); got != want || must(query.ParseOrder(order.String())).Canonical() != order.Canonical() {
			t.Errorf("%s is %s, and as text %s", text, got, order)
		}
	}
	for text, want := range map[string]string{
		"v collate sv": "column 11: collate needs a language tag", "v collate 'swedish!'": "column 11", "v collate 'sv-u-kf-upper'": "option that hostd lacks",
		`[{"expr":"v","sensitivity":"some"}]`: "sensitivity is base",
	} {
		if _, err := query.ParseOrder(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestASourceIsAskedInTheLanguageOfTheFirstRelease(t *testing.T) {
	at := time.Date(2024, 1, 2, 3, 4, 5, 0, time.UTC)
	for _, c := range []struct {
		text query.Text
		want string
	}{
		{query.Text{Where: "a = 1", OrderBy: "b"}, "a = 1; b; limited"},
		{query.Text{Where: "a > ? or b", OrderBy: "b", Args: []any{at}}, "a > '2024-01-02T03:04:05Z' or b; b; limited"},
		{query.Text{Where: "a = 1 and (b or 'x' in c)", OrderBy: "b"}, "a = 1; ; all"},
		{query.Text{Where: "a = 1", OrderBy: "b collate 'sv'"}, "a = 1; ; all"},
		{query.Text{Where: "a = 1", GroupBy: "b"}, "a = 1; ; all"},
	} {
		q := must(c.text.Parse())
		q.Limit = new(5)
		q = query.ForSource(q)
		if got := q.Where.String() + "; " + q.OrderBy.String() + "; " + map[bool]string{true: "all", false: "limited"}[q.Limit == nil]; got != c.want {
			t.Errorf("%+v: got %s", c.text, got)
		}
	}
}
