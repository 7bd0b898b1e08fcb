package undo

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// state reads "VALUE" or "VALUE META". Empty text is a missing row.
func state(text string) (s State) {
	if value, meta, hasMeta := strings.Cut(text, " "); hasMeta {
		return State{Value: json.RawMessage(value), Meta: json.RawMessage(meta)}
	} else if text != "" {
		s.Value = json.RawMessage(text)
	}
	return s
}

// summary takes the changes back, and lists the ops and then the conflicts.
func summary(t *testing.T, row Row, changes ...Change) string {
	var words, conflicts []string
	row.End = row.Start
	for _, change := range changes {
		c, err := row.TakeBack(change)
		if err != nil {
			t.Fatal(err)
		} else if c == nil {
			continue
		}
		if conflicts = append(conflicts, fmt.Sprint("!", c.Row, c.Fields)); c.Meta {
			conflicts = append(conflicts, "!meta")
		}
	}
	ops, err := row.Ops()
	if err != nil {
		t.Fatal(err)
	}
	for _, op := range ops {
		words = append(words, string(op.Kind)+string(op.Value)+op.Field+string(op.By))
		if op.Unset != nil {
			words = append(words, fmt.Sprint("unset", op.Unset))
		}
	}
	if row.End.Expiry != 0 {
		words = append(words, fmt.Sprint("until", row.End.Expiry))
	}
	return strings.Join(append(words, conflicts...), " ")
}

func TestInvert(t *testing.T) {
	for _, c := range []struct{ name, before, left, now, added, want, forced string }{
		{"a field", `{"a":1,"b":1}`, `{"a":2,"b":1}`, `{"a":2,"b":7}`, ``, `patch{"a":1}`, ``},
		{"added and removed fields", `{"a":null}`, `{"z":1,"b":2}`, `{"b":2,"z":1}`, ``, `patch{"a":null} unset[b z]`, ``},
		{"null is not missing", `{"a":1}`, `{}`, `{"a":null}`, ``, `!changed[a]`, `patch{"a":1} !changed[a]`},
		{"one of two changed since", `{"a":1,"b":1}`, `{"a":2,"b":2}`, `{"a":3,"b":2}`, ``, `patch{"b":1} !changed[a]`, `patch{"a":1,"b":1} !changed[a]`},
		{"escapes and order are no change", `{"a":0}`, `{"a":{"x":"é","y":1}}`, `{"\u0061":{"y":1,"x":"\u00e9"}}`, ``, `patch{"a":0}`, ``},
		{"large numbers differ by their last digit", `{"a":0}`, `{"a":90071992547409930000001}`, `{"a":90071992547409930000002}`, ``, `!changed[a]`, `patch{"a":0} !changed[a]`},
		{"a spelling is restored", `{"a":1.0}`, `{"a":1}`, `{"a":1}`, ``, `patch{"a":1.0}`, ``},
		{"and is no conflict", `{"a":0}`, `{"a":1.50}`, `{"a":1.5}`, ``, `patch{"a":0}`, ``},
		{"no change", `{"a":1}`, `{"a":1}`, ``, ``, ``, ``},
		{"an edited row is gone", `{"a":1,"b":1} 5`, `{"a":2,"b":1} 5`, ``, ``, `!deleted[a]`, `insert{"a":1,"b":1} meta5 !deleted[a]`},

		{"an increment", `{"n":1}`, `{"n":1.3}`, `{"n":40}`, `{"n":0.3}`, `incrn-0.3`, ``},
		{"a decrement", `{"n":1}`, `{"n":-1}`, `{"n":-1}`, `{"n":-2}`, `incrn2`, ``},
		{"a field that was also set", `{"n":1}`, `{"n":12}`, `{"n":13}`, `{"n":2}`, `!changed[n]`, `patch{"n":1} !changed[n]`},
		{"no number now", `{"n":1}`, `{"n":3}`, `{"n":"3"}`, `{"n":2}`, `!changed[n]`, `patch{"n":1} !changed[n]`},
		{"no field now", `{"n":1}`, `{"n":3}`, `{}`, `{"n":2}`, `!changed[n]`, `patch{"n":1} !changed[n]`},
		{"past int64", `{"n":1}`, `{"n":3}`, `{"n":-9223372036854775808}`, `{"n":2}`, `!changed[n]`, `patch{"n":1} !changed[n]`},
		{"the least int64", `{"n":0}`, `{"n":-9223372036854775808}`, `{"n":-9223372036854775808}`, `{"n":-9223372036854775808}`, `patch{"n":0}`, ``},
		{"a new counter", `{}`, `{"n":2}`, `{"n":2}`, `{"n":2}`, `patch{} unset[n]`, ``},
		{"a new counter that others use", `{}`, `{"n":2}`, `{"n":5}`, `{"n":2}`, `incrn-2`, ``},
		{"a counter's new row", ``, `{"n":2}`, `{"n":2}`, `{"n":2}`, `delete`, ``},
		{"a counter's new row that others use", ``, `{"n":2}`, `{"n":5}`, `{"n":2}`, `incrn-2`, ``},
		{"the redo of a new counter that others use", `{"n":5}`, `{}`, `{"n":1}`, `{"n":-5}`, `incrn5`, ``},
		{"the redo of a counter's new row", `{"n":5}`, ``, `{"n":1}`, `{"n":-5}`, `incrn5`, ``},

		{"a creation", ``, `{"a":1}`, `{"a":1}`, ``, `delete`, ``},
		{"a created row has more", ``, `{"a":1}`, `{"a":1,"b":1}`, ``, `!changed[b]`, `delete !changed[b]`},
		{"a created row has metadata", ``, `{}`, `{} 1`, ``, `!changed[] !meta`, `delete !changed[] !meta`},
		{"a created row is gone", ``, `{"a":1}`, ``, ``, `!deleted[]`, ``},
		{"a deletion", `{"a":1} "m"`, ``, ``, ``, `insert{"a":1} meta"m"`, ``},
		{"the key exists", `{"a":1}`, ``, `{"a":1} 2`, ``, `!created[]`, `metanull !created[]`},
		{"the key exists with other fields", `{"a":1}`, ``, `{"b":1}`, ``, `!created[]`, `patch{"a":1} unset[b] !created[]`},
		{"created and deleted", ``, ``, `{"a":1}`, ``, ``, ``},

		{"metadata", `{"a":1}`, `{"a":1} 1`, `{"a":2} 1`, ``, `metanull`, ``},
		{"metadata changed since", `{} 1`, `{} 2`, `{} 3`, ``, `!changed[] !meta`, `meta1 !changed[] !meta`},
		{"another's metadata", `{"a":1}`, `{"a":2}`, `{"a":2} 3`, ``, `patch{"a":1}`, ``},
	} {
		if c.forced == "" {
			c.forced = c.want
		}
		change := Change{state(c.before), state(c.left), state(c.added).Value}
		for force, want := range map[bool]string{false: c.want, true: c.forced} {
			if got := summary(t, Row{Start: state(c.now), Force: force}, change); got != want {
				t.Errorf("%s, force %t: got %s, want %s", c.name, force, got, want)
			}
		}
	}
}

func TestSeveralChangesBecomeOneWrite(t *testing.T) {
	got := summary(t, Row{Start: state(`{"n":106,"t":"c"}`)},
		Change{state(`{"n":3,"t":"b"}`), state(`{"n":6,"t":"c"}`), state(`{"n":3}`).Value},
		Change{state(`{"n":1,"t":"a"}`), state(`{"n":3,"t":"b"}`), state(`{"n":2}`).Value})
	if want := `incrn-5 patch{"t":"a"}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestForceBringsADeletedRowBackAsItWasLast(t *testing.T) {
	got := summary(t, Row{Force: true, Last: state(`{"a":2,"b":2,"c":3}`)}, Change{Before: state(`{"a":1,"b":1}`), Left: state(`{"a":2,"b":1}`)})
	if want := `insert{"a":1,"b":2,"c":3} !deleted[a]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestExpiry(t *testing.T) {
	const now, missing = 10, -1
	row := func(expiry int64) State {
		if expiry == missing {
			return State{}
		}
		return State{Value: json.RawMessage(`{}`), Expiry: expiry}
	}
	for _, c := range []struct {
		name                  string
		before, left, present int64
		want, forced          string
	}{
		{"restored", 20, 0, 0, `patch{} until20`, `patch{} until20`},
		{"removed", 0, 20, 20, `patch{}`, `patch{}`},
		{"another was set since", 20, 0, 30, `until30`, `until30`},
		{"one that has passed stays off a live row", 5, 0, 0, ``, ``},
		{"a deleted row", 20, missing, missing, `insert{} until20`, `insert{} until20`},
		{"a deleted row that would have expired", 5, missing, missing, `!expired[]`, `insert{} !expired[]`},
		{"the commit's own has passed", 0, 5, missing, `!deleted[]`, `insert{} !deleted[]`},
	} {
		for force, want := range map[bool]string{false: c.want, true: c.forced} {
			if got := summary(t, Row{Start: row(c.present), Force: force, Now: now}, Change{Before: row(c.before), Left: row(c.left)}); got != want {
				t.Errorf("%s, force %t: got %s, want %s", c.name, force, got, want)
			}
		}
	}
}
