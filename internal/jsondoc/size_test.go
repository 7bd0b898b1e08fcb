package jsondoc

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func TestAListPastAnyCommitIsRefusedBeforeItIsDecoded(t *testing.T) {
	type op struct {
		Value json.RawMessage   `json:"value"`
		Args  []json.RawMessage `json:"args"`
	}
	long := "[" + strings.Repeat("0,", maxItems) + "0]"
	var ops []op
	err := DecodeStrict[conflict]([]byte(`[{"value":{},"args":`+long+`}]`), &ops)
	if err == nil || !strings.Contains(err.Error(), "split it") || ops != nil {
		t.Errorf("the arguments gave %d ops, %v", len(ops), err)
	}
	if err := DecodeStrict[conflict]([]byte(`[{"value":{"args":`+long+`}},{},{}]`), &ops); err != nil || len(ops) != 3 {
		t.Errorf("the same list in a document gave %d ops, %v", len(ops), err)
	}
}

func TestOnlyWhiteSpaceOutsideTextIsFree(t *testing.T) {
	spaces := strings.Repeat(" ", MaxDocument)
	if err := CheckSize([]byte(`{"a\"":` + spaces + `1}`)); err != nil {
		t.Error(err)
	}
	if CheckSize([]byte(`"\"`+spaces+`"`)) == nil {
		t.Error("a text of spaces passed")
	}
}

// Receipts and upstreams store hashes of the canonical form, so it may never change.
func TestAWideValueHasTheSameCanonicalFormAsAnyOther(t *testing.T) {
	for _, value := range []string{
		`{"\uE000":1, "😀":{"b":"\u0041<\u2028","a":-0}, "\u0061\n<":{}, "":[{"y":1,"x":2}], "ab":1.50, "a":null}`,
		`[1.50, [], {"z":1, "a":2}]`, `{}`, `[]`,
	} {
		want, err := jsontext.AppendFormat([]byte("v"), value, jsontext.ReorderRawObjects(true))
		if got, ok := appendWide([]byte("v"), []byte(value)); err != nil || !ok || string(got) != string(want) {
			t.Errorf("got  %s\nwant %s, %v", got, want, err)
		}
	}
}
