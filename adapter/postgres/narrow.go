package postgres

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/hostd/hostd/internal/query"
)

// term is a filter in its JSON form.
type term struct {
	Op   string          `json:"op"`
	Args []term          `json:"args"`
	Ref  []string        `json:"ref"`
	Val  json.RawMessage `json:"val"`
}

// narrowing builds a condition on hostd.rows that is true for every row a filter
// matches, and perhaps for more. The filter itself then runs in Go, so its
// meaning has one definition. A user's names and values are all in args.
//
// Each mention of a field parses the whole document again, so a row that does
// not match should meet few of them.
type narrowing struct {
	args []any
	// fields has the SQL of each field that the condition reads.
	fields []string
	paths  map[string]string // the parameter of each path
	// keysOnly has every comparison of a field count as true.
	keysOnly bool
}

const everyRow = "true"

func (n *narrowing) bind(value any, sqlType string) string {
	n.args = append(n.args, value)
	return fmt.Sprintf("$%d::%s", len(n.args), sqlType)
}

func (n *narrowing) filter(where query.Expr) (string, error) {
	tree, err := where.MarshalJSON()
	if err != nil {
		return "", err
	}
	var root term
	if err := json.Unmarshal(tree, &root); err != nil {
		return "", err
	}
	n.paths = map[string]string{}
	condition := n.term(root)
	if len(n.fields) == 0 {
		return condition, nil
	}
	// hostd.doc is NULL for a document that jsonb cannot hold, and only Go can judge
	// that one. All its fields are NULL too: saying so lets an index on any of them find it.
	n.keysOnly = true
	unreadable := n.term(root) + " and hostd.doc(value) IS NULL and " + strings.Join(n.fields, " IS NULL and ") + " IS NULL"
	return anyOf(condition, unreadable), nil
}

func anyOf(parts ...string) string {
	if len(parts) == 0 {
		return "false"
	}
	return "(" + strings.Join(parts, " or ") + ")"
}

// comparison is a term that compares something with constants. Only "eq" has several.
type comparison struct {
	left   term
	op     string
	values []json.RawMessage
}

var mirrored = map[string]string{"eq": "eq", "gt": "lt", "gte": "lte", "lt": "gt", "lte": "gte"}

func comparisonOf(t term) (c comparison, ok bool) {
	switch {
	case t.Op == "in":
		c = comparison{left: t.Args[0], op: "eq"}
		err := json.Unmarshal(t.Args[1].Val, &c.values)
		return c, err == nil
	case mirrored[t.Op] != "" && t.Args[1].Val != nil:
		return comparison{t.Args[0], t.Op, []json.RawMessage{t.Args[1].Val}}, true
	case mirrored[t.Op] != "" && t.Args[0].Val != nil:
		return comparison{t.Args[1], mirrored[t.Op], []json.RawMessage{t.Args[0].Val}}, true
	}
	return c, false
}

func (n *narrowing) term(t term) string {
	switch t.Op {
	case "and":
		parts := []string{everyRow}
		for _, arg := range t.Args {
			parts = append(parts, n.term(arg))
		}
		return "(" + strings.Join(parts, " and ") + ")"
	case "or":
		return n.alternatives(t.Args)
	}
	if c, ok := comparisonOf(t); ok {
		return n.comparison(c)
	}
	return everyRow
}

// alternatives makes one list of the values that a field may equal.
func (n *narrowing) alternatives(terms []term) string {
	var (
		parts []string
		lists []comparison
	)
	for _, t := range terms {
		c, ok := comparisonOf(t)
		if !ok || c.op != "eq" || c.left.Ref == nil {
			parts = append(parts, n.term(t))
		} else if i := slices.IndexFunc(lists, func(l comparison) bool { return slices.Equal(l.left.Ref, c.left.Ref) }); i >= 0 {
			lists[i].values = append(lists[i].values, c.values...)
		} else {
			lists = append(lists, c)
		}
	}
	for _, list := range lists {
		parts = append(parts, n.comparison(list))
	}
	return anyOf(parts...)
}

// alike reports whether text compares on the server as it does here:
// hostd.doc turns U+0000 into U+0001.
func alike(text string) bool { return !strings.ContainsAny(text, "\x00\x01") }

// constants are the values of a comparison, by type. Null matches nothing, and is left out.
type constants struct {
	texts   []string
	exact   []string // texts and booleans, as JSON
	numbers []span
}

// constantsOf returns false if the server cannot be trusted with one of the values.
func constantsOf(values []json.RawMessage) (all constants, ok bool) {
	for _, value := range values {
		switch value[0] {
		case 'n':
		case 't', 'f':
			all.exact = append(all.exact, string(value))
		case '"':
			var text string
			if json.Unmarshal(value, &text) != nil || !alike(text) {
				return all, false
			}
			all.texts, all.exact = append(all.texts, text), append(all.exact, string(value))
		default:
			around, ok := spanAround(string(value))
			if !ok {
				return all, false
			}
			all.numbers = append(all.numbers, around)
		}
	}
	return all, true
}

var signs = map[string]string{"gt": " >= ", "gte": " >= ", "lt": " <= ", "lte": " <= "}

func (n *narrowing) comparison(c comparison) string {
	values, ok := constantsOf(c.values)
	sign := signs[c.op]
	switch {
	case !ok:
	case c.left.Op == "key" && c.op == "eq":
		return "key = ANY (" + n.bind(values.texts, "text[]") + ")"
	case c.left.Op == "key" && values.texts != nil:
		return "key" + sign + n.bind(values.texts[0], "text")
	case n.keysOnly || c.left.Ref == nil || !alike(strings.Join(c.left.Ref, "")):
	case c.op == "eq":
		return n.oneOf(c.left.Ref, values)
	case values.texts != nil:
		return n.field(c.left.Ref, asText) + sign + n.bind(values.texts[0], "text")
	case values.numbers != nil && sign == " >= ":
		return n.field(c.left.Ref, asJSON) + sign + n.number(values.numbers[0].low)
	case values.numbers != nil:
		return n.field(c.left.Ref, asJSON) + sign + n.number(values.numbers[0].high)
	}
	return everyRow
}

func (n *narrowing) oneOf(path []string, values constants) string {
	var parts []string
	if values.exact != nil {
		parts = append(parts, n.field(path, asJSON)+" = ANY ("+n.bind(values.exact, "jsonb[]")+")")
	}
	if values.numbers != nil {
		parts = append(parts, n.within(n.field(path, asJSON), values.numbers))
	}
	return anyOf(parts...)
}

// The ways to read a field, spelled as in the indexes that the manual recommends.
const (
	asJSON = `(hostd.doc(value) #> %s)`
	asText = `((hostd.doc(value) #>> %s) COLLATE "C")`
)

func (n *narrowing) field(path []string, form string) string {
	name := strings.Join(path, "\x00")
	if n.paths[name] == "" {
		n.paths[name] = n.bind(path, "text[]")
	}
	sql := fmt.Sprintf(form, n.paths[name])
	if !slices.Contains(n.fields, sql) {
		n.fields = append(n.fields, sql)
	}
	return sql
}
