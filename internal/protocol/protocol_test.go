package protocol

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
)

func parse(t *testing.T, text string) (*Request, error) {
	t.Helper()
	var ops []Op
	if err := DecodeStrict([]byte(text), &ops); err != nil {
		return nil, err
	}
	return NewRequest("", ops)
}

func TestBadOpsAreRefusedByName(t *testing.T) {
	put := func(value string) string { return `[{"op":"put","collection":"c","key":"k","value":` + value + `}]` }
	for text, want := range map[string]string{
		`[]`:                     "at least one op",
		`{}`:                     "an object does not fit",
		`[{"op":"upsert"}]`:      `unknown op "upsert"`,
		put(`[1]`):               "must be a JSON object",
		put(`{"a":1,"a":2}`):     "duplicate",
		put(`{"a":"\ud800"}`):    "surrogate",
		put(`{},"ifversion":1`):  `unknown field "ifversion"`,
		put(`{},"ifVersion":-1`): "0 or more",
		put(`{},"field":"n"`):    "put takes no field",
		put(strings.Repeat(`{"a":`, 257) + "1" + strings.Repeat("}", 257)):             "256 levels",
		`[{"op":"delete","collection":"c","key":1.5}]`:                                 "text or an integer",
		`[{"op":"delete","collection":"c","key":"` + strings.Repeat("k", 1025) + `"}]`: "1 to 1024",
		`[{"op":"truncate","collection":"` + strings.Repeat("c", 257) + `"}]`:          "1 to 256",
		`[{"op":"meta","collection":"c","value":1}]`:                                   "either a key",
		`[{"op":"incr","collection":"c","key":"k","field":"n","by":1e999999}]`:         "within int64",
		`[{"op":"sql","sql":"select ?","args":[[1]]}]`:                                 "argument 1",
	} {
		if _, err := parse(t, text); !errors.Is(err, &Error{Kind: Invalid}) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want invalid with %q", text, err, want)
		}
	}
	if _, err := parse(t, put(strings.Repeat(`{"a":`, 256)+"1"+strings.Repeat("}", 256))); err != nil {
		t.Errorf("256 levels: %v", err)
	}
}

func TestHashIgnoresSpellingAndNeverChanges(t *testing.T) {
	a, errA := parse(t, `[{"op":"put","collection":"c","key":7,"value":{"a":[1,{"y":2,"x":"é"}],"b":9007199254740993}}]`)
	b, errB := parse(t, `[{"value":{ "b":9007199254740993, "a":[1, {"x":"\u00e9","y":2}]},"key":"7","op":"put","collection":"c"}]`)
	c, errC := parse(t, `[{"op":"put","collection":"c","key":7,"value":{"a":[1,{"y":2,"x":"é"}],"b":9007199254740992}}]`)
	if err := errors.Join(errA, errB, errC); err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(a.Hash, b.Hash) || bytes.Equal(a.Hash, c.Hash) {
		t.Errorf("hashes %x %x %x: want only the first two equal", a.Hash, b.Hash, c.Hash)
	}
	if got := hex.EncodeToString(a.Hash); got != "3b35b4ca57681a3b5da8df6bebb0ad7a" {
		t.Errorf("the hash is now %s, so stored receipts would no longer match", got)
	}
}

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

func FuzzAcceptedOpsAreLoggedWhole(f *testing.F) {
	f.Add(`[{"op":"patch","collection":"c\n","key":-1,"value":{"a":{"b":[1e3,"\u2028"]}}}]`)
	f.Add(`[{"op":"incr","collection":"c","key":"k","field":"n","by":0.5}]`)
	f.Fuzz(func(t *testing.T, text string) {
		request, err := parse(t, text)
		if err != nil {
			return
		}
		for _, op := range request.Ops {
			if op.Kind == OpPatch {
				if doc, err := Patch(op.Value, op.Value); err != nil || !bytes.Equal(doc, op.Value) {
					t.Fatalf("%s patched with itself is %s, %v", op.Value, doc, err)
				}
			}
			change := Change{Collection: op.Collection, Key: op.Key, Name: op.Name, Op: op.Kind, Value: op.Value}
			commit, err := Entry{Changes: "[" + string(AppendChange(nil, change)) + "]"}.Commit()
			if err != nil || !reflect.DeepEqual(commit.Changes, []Change{change}) {
				t.Fatalf("%+v came back as %+v, %v", change, commit.Changes, err)
			}
		}
	})
}
