package protocol

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
)

func TestPatchKeepsOrderAndSpelling(t *testing.T) {
	got, err := Patch([]byte(`{"z":1.10,"\u0061":"<\u00e9>","m":{"x":1}}`), []byte(`{"m":null,"a":2,"n":[]}`))
	if want := `{"z":1.10,"\u0061":2,"m":null,"n":[]}`; err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

func TestIncrIsExact(t *testing.T) {
	for _, c := range []struct{ doc, by, want string }{
		{`{}`, "5", "5"},
		{`{"n":0.1}`, "0.2", "0.3"},
		{`{"n":9007199254740992}`, "1", "9007199254740993"},
		{`{"n":1e2}`, "-0.5", "99.5"},
		{`{"n":9223372036854775807}`, "1", ""},
		{`{"n":-9223372036854775808}`, "-1", ""},
		{`{"n":"1"}`, "1", ""},
		{`{"n":null}`, "1", ""},
	} {
		_, sum, err := Incr([]byte(c.doc), "n", json.Number(c.by))
		if string(sum) != c.want || errors.Is(err, &Error{Kind: Conflict}) != (c.want == "") {
			t.Errorf("%s + %s = %s, %v; want %q", c.doc, c.by, sum, err, c.want)
		}
	}
}

func TestSQLValuesSurviveJSON(t *testing.T) {
	for _, text := range []string{`null`, `-9223372036854775808`, `2.0`, `1e+21`, `9e999`, `"a\u0000b"`, `{"blob":"AP8="}`, `{"blob":""}`} {
		value, err := SQLValue([]byte(text))
		if got := AppendSQLValue(nil, value); err != nil || string(got) != text {
			t.Errorf("%s came back as %s, %v", text, got, err)
		}
	}
}

func TestAnErrorHasOneKind(t *testing.T) {
	err := Unknown("x", Errorf(Timeout, "waited: %w", context.Canceled))
	if errors.Is(err, &Error{Kind: Timeout}) || !errors.Is(err, &Error{Kind: UnknownOutcome}) || !errors.Is(err, context.Canceled) {
		t.Errorf("%v must be an unknown outcome and a cancellation, and no timeout", err)
	}
}
