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
		return State{json.RawMessage(value), json.RawMessage(meta)}
	} else if text != "" {
		s.Value = json.RawMessage(text)
	}
	return s
}

func summary(plan Plan) string {
	var words []string
	for _, op := range plan.Ops {
		words = append(words, string(op.Kind)+string(op.Value)+op.Field+string(op.By))
		if op.Unset != nil {
			words = append(words, fmt.Sprint("unset", op.Unset))
		}
	}
	if c := plan.Conflict; c != nil {
		if words = append(words, fmt.Sprint("!", c.Row, c.Fields)); c.Meta {
			words = append(words, "!meta")
		}
	}
	return strings.Join(words, " ")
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

		{"a creation", ``, `{"a":1}`, `{"a":1}`, ``, `delete`, ``},
		{"a created row has more", ``, `{"a":1}`, `{"a":1,"b":1}`, ``, `!changed[b]`, `delete !changed[b]`},
		{"a created row has metadata", ``, `{}`, `{} 1`, ``, `!changed[] !meta`, `delete !changed[] !meta`},
		{"a created row is gone", ``, `{"a":1}`, ``, ``, `!deleted[]`, ``},
		{"a deletion", `{"a":1} "m"`, ``, ``, ``, `insert{"a":1} meta"m"`, ``},
		{"the key exists", `{"a":1}`, ``, `{"a":1} 2`, ``, `!created[]`, `put{"a":1} metanull !created[]`},
		{"created and deleted", ``, ``, `{"a":1}`, ``, ``, ``},

		{"metadata", `{"a":1}`, `{"a":1} 1`, `{"a":2} 1`, ``, `metanull`, ``},
		{"metadata changed since", `{} 1`, `{} 2`, `{} 3`, ``, `!changed[] !meta`, `meta1 !changed[] !meta`},
		{"another's metadata", `{"a":1}`, `{"a":2}`, `{"a":2} 3`, ``, `patch{"a":1}`, ``},
	} {
		if c.forced == "" {
			c.forced = c.want
		}
		row := Row{state(c.before), state(c.left), state(c.now), state(c.added).Value}
		for force, want := range map[bool]string{false: c.want, true: c.forced} {
			if plan, err := Invert(row, force); err != nil || summary(plan) != want {
				t.Errorf("%s, force %t: got %s, %v; want %s", c.name, force, summary(plan), err, want)
			}
		}
	}
}
