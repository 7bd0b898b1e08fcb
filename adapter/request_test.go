package adapter

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hostd/hostd/internal/protocol"
)

func parse(t *testing.T, text string) (*protocol.Request, error) {
	t.Helper()
	var ops []protocol.Op
	if err := protocol.DecodeStrict([]byte(text), &ops); err != nil {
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
		if _, err := parse(t, text); !errors.Is(err, &protocol.Error{Kind: protocol.Invalid}) || !strings.Contains(err.Error(), want) {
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

func TestTheReleasedCapabilitiesAreStillOffered(t *testing.T) {
	for _, released := range strings.Fields("delete dropIndex incr index insert meta patch put sql truncate where schema epoch") {
		if !slices.Contains(Capabilities(false), released) {
			t.Errorf("%q is not among %q", released, Capabilities(false))
		}
	}
}

func TestALeaderNeedsEachCapabilityThatARequestUses(t *testing.T) {
	byKey := protocol.Op{Kind: protocol.OpDelete, Collection: "c", Key: "k"}
	byFilter := protocol.Op{Kind: protocol.OpDelete, Collection: "c", Where: json.RawMessage(`"n = 1"`)}
	one := map[string]int64{"c": 1}
	for needs, r := range map[string]*protocol.Request{
		"delete":        {Ops: []protocol.Op{byKey}},
		"delete where":  {Ops: []protocol.Op{byKey, byFilter}},
		"delete schema": {Ops: []protocol.Op{byKey}, Schemas: one},
		"delete epoch":  {Ops: []protocol.Op{byKey}, Epochs: one},
	} {
		all := strings.Fields(needs)
		if !CommittableBy(r, all) {
			t.Errorf("%q is not enough", all)
		}
		for i := range all {
			if fewer := slices.Delete(slices.Clone(all), i, i+1); CommittableBy(r, fewer) {
				t.Errorf("%q is enough for a request that needs %q", fewer, all)
			}
		}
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
			if op.Kind == protocol.OpPatch {
				if doc, err := protocol.Patch(op.Value, op.Value); err != nil || !bytes.Equal(doc, op.Value) {
					t.Fatalf("%s patched with itself is %s, %v", op.Value, doc, err)
				}
			}
			change := protocol.Change{Collection: op.Collection, Key: op.Key, Name: op.Name, Op: op.Kind, Value: op.Value}
			commit, err := protocol.Entry{Changes: "[" + string(protocol.AppendChange(nil, change)) + "]"}.Commit()
			if err != nil || !reflect.DeepEqual(commit.Changes, []protocol.Change{change}) {
				t.Fatalf("%+v came back as %+v, %v", change, commit.Changes, err)
			}
		}
	})
}
