package postgres

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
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
type narrowing struct{ args []any }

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
	return n.term(root), nil
}

var mirrored = map[string]string{"eq": "eq", "gt": "lt", "gte": "lte", "lt": "gt", "lte": "gte"}

func (n *narrowing) term(t term) string {
	var parts []string
	switch {
	case t.Op == "and" || t.Op == "or":
		for _, arg := range t.Args {
			parts = append(parts, n.term(arg))
		}
		return "(" + strings.Join(parts, " "+t.Op+" ") + ")"
	case t.Op == "in":
		var values []json.RawMessage
		if json.Unmarshal(t.Args[1].Val, &values) != nil {
			return everyRow
		}
		for _, value := range values {
			parts = append(parts, n.comparison(t.Args[0], "eq", value))
		}
		return "(" + strings.Join(append(parts, "false"), " or ") + ")"
	case mirrored[t.Op] != "" && t.Args[1].Val != nil:
		return n.comparison(t.Args[0], t.Op, t.Args[1].Val)
	case mirrored[t.Op] != "" && t.Args[0].Val != nil:
		return n.comparison(t.Args[1], mirrored[t.Op], t.Args[0].Val)
	}
	return everyRow
}

// alike reports whether text compares on the server as it does here:
// hostd.doc turns U+0000 into U+0001.
func alike(text string) bool { return !strings.ContainsAny(text, "\x00\x01") }

func (n *narrowing) comparison(left term, op string, value json.RawMessage) string {
	var text string
	isText := value[0] == '"' && json.Unmarshal(value, &text) == nil && alike(text)
	sign := map[string]string{"eq": "=", "gt": ">=", "gte": ">=", "lt": "<=", "lte": "<="}[op]
	if left.Op == "key" && isText {
		return "key " + sign + " " + n.bind(text, "text")
	}
	if left.Ref == nil || slices.ContainsFunc(left.Ref, func(step string) bool { return !alike(step) }) {
		return everyRow
	}
	field := func(operator string) string {
		return "(hostd.doc(value) " + operator + " " + n.bind(left.Ref, "text[]") + ")"
	}
	if isText && op != "eq" {
		return field("#>>") + ` COLLATE "C" ` + sign + " " + n.bind(text, "text")
	}
	if isText || op == "eq" && (value[0] == 't' || value[0] == 'f') {
		return field("#>") + " = " + n.bind(string(value), "text") + "::jsonb"
	}
	number, err := strconv.ParseFloat(string(value), 64)
	if err != nil || math.Abs(number) > 1e300 {
		return everyRow
	}
	// Here numbers may compare as float64; there they are exact.
	bound := func(sign string, towards float64) string {
		edge := strconv.FormatFloat(math.Nextafter(math.Nextafter(number, towards), towards), 'g', -1, 64)
		return field("#>") + " " + sign + " " + n.bind(edge, "text") + "::jsonb"
	}
	switch sign {
	case ">=":
		return bound(sign, math.Inf(-1))
	case "<=":
		return bound(sign, math.Inf(1))
	}
	return "(" + bound(">=", math.Inf(-1)) + " and " + bound("<=", math.Inf(1)) + ")"
}
