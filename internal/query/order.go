package query

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const maxOrderTerms = 16

// Term is one step of an [Order].
type Term struct {
	Expr       Expr
	Descending bool
	NullsFirst bool // null and missing come first, whatever the direction
}

// Order sorts rows by each term in turn and then by ascending key. The empty
// Order sorts by key alone.
type Order []Term

// ParseOrder reads an order as text, such as "age desc nulls first, name", or
// in its JSON form. Blank text is the empty order.
func ParseOrder(order string) (Order, error) { return parseOrder(order, &bindings{}) }

func parseOrder(order string, values *bindings) (Order, error) {
	var o Order
	switch {
	case strings.TrimSpace(order) == "":
		return nil, nil
	case isJSON(order, '['):
		err := o.UnmarshalJSON([]byte(order))
		return o, err
	}
	p := parser{src: order, bindings: values}
	err := p.run(func() {
		for more := true; more; more = p.accept(",") {
			o = append(o, p.orderTerm())
		}
		if p.token.kind != tokenEnd {
			p.expected("collate, asc, desc, nulls or a comma")
		}
	})
	if err != nil {
		return nil, err
	}
	return o, o.validate()
}

func (p *parser) orderTerm() Term {
	at := p.token.start
	t := Term{Expr: Expr{p.expression()}}
	if t.Expr.root.op == opVal {
		p.failAt(at, `a value sorts nothing; a field's name goes bare or in "double quotes"`)
	}
	if p.accept("collate") {
		t.Expr.root = p.collate(t.Expr.root)
	}
	t.Descending = !p.accept("asc") && p.accept("desc")
	if p.accept("nulls") {
		if t.NullsFirst = p.accept("first"); !t.NullsFirst && !p.accept("last") {
			p.expected("first or last")
		}
	}
	return t
}

func (p *parser) collate(n *node) *node {
	at := p.token.start
	tag := p.operand()
	if tag.val.kind != kindText {
		p.failAt(at, "collate needs a language tag in 'single quotes', such as 'sv'")
	}
	c, err := parseCollation(tag.val.s)
	if err == nil {
		n, err = c.apply(n)
	}
	if err != nil {
		p.failAt(at, "%v", err)
	}
	return n
}

func (o Order) validate() error {
	if len(o) > maxOrderTerms {
		return fmt.Errorf("an order may have at most %d terms", maxOrderTerms)
	}
	size := 0
	for _, t := range o {
		if t.Expr.IsZero() {
			return errors.New("each term of an order needs an expr")
		}
		size += t.Expr.root.size
	}
	if size > maxTerms {
		return errTooLarge
	}
	return nil
}

// String writes o as text.
func (o Order) String() string { return o.join(Expr.String) }

// Canonical returns a text that is the same for orders that differ only in form.
func (o Order) Canonical() string { return o.join(Expr.Canonical) }

func (o Order) join(spell func(Expr) string) string {
	return strings.Join(mapped(o, func(t Term) string {
		s := spell(t.Expr)
		if t.Descending {
			s += " desc"
		}
		if t.NullsFirst {
			s += " nulls first"
		}
		return s
	}), ", ")
}

type termJSON struct {
	Expr      Expr   `json:"expr"`
	Direction string `json:"direction"`
	Nulls     string `json:"nulls"`

	Locale      string `json:"locale,omitzero"`
	Numeric     bool   `json:"numeric,omitzero"`
	Sensitivity string `json:"sensitivity,omitzero"`
}

// collated returns the term's expression under the collation that it names, if any.
func (j termJSON) collated() (e Expr, err error) {
	if j.Expr.IsZero() || j.Locale == "" && !j.Numeric && j.Sensitivity == "" {
		return j.Expr, nil
	}
	c, err := parseCollation(cmp.Or(j.Locale, "und"))
	if err != nil {
		return e, err
	}
	c.numeric, c.sensitivity = c.numeric || j.Numeric, cmp.Or(j.Sensitivity, c.sensitivity)
	if _, known := sensitivities[c.sensitivity]; !known {
		return e, fmt.Errorf("an order's sensitivity is base, accent, case or variant, not %q", j.Sensitivity)
	}
	e.root, err = c.apply(j.Expr.root)
	return e, err
}

// MarshalJSON writes o as a list of objects with expr, direction and nulls.
func (o Order) MarshalJSON() ([]byte, error) {
	return json.Marshal(mapped(o, func(t Term) termJSON {
		n, c := collationOf(t.Expr.root)
		j := termJSON{Expr{n}, "asc", "last", c.locale, c.numeric, c.sensitivity}
		if t.Descending {
			j.Direction = "desc"
		}
		if t.NullsFirst {
			j.Nulls = "first"
		}
		return j
	}), jsontext.PreserveRawStrings(true))
}

// UnmarshalJSON reads such a list, an order as text, or null.
func (o *Order) UnmarshalJSON(data []byte) error {
	if jsontext.Value(data).Kind() == '"' {
		var src string
		err := json.Unmarshal(data, &src)
		if err == nil {
			*o, err = ParseOrder(src)
		}
		return err
	}
	var terms []termJSON
	if err := json.Unmarshal(data, &terms, json.RejectUnknownMembers(true)); err != nil {
		return fmt.Errorf(`an order is text or a list of {"expr":…,"direction":…,"nulls":…}: %w`, err)
	}
	var order Order
	for _, j := range terms {
		direction, nulls := strings.ToLower(cmp.Or(j.Direction, "asc")), strings.ToLower(cmp.Or(j.Nulls, "last"))
		if direction != "asc" && direction != "desc" {
			return fmt.Errorf("an order's direction is asc or desc, not %q", j.Direction)
		}
		if nulls != "first" && nulls != "last" {
			return fmt.Errorf("an order's nulls is first or last, not %q", j.Nulls)
		}
		e, err := j.collated()
		if err != nil {
			return err
		}
		order = append(order, Term{e, direction == "desc", nulls == "first"})
	}
	*o = order
	return order.validate()
}

// Position is a row's place under an order.
type Position struct {
	values []value // one for each term
	key    string
}

// Position returns the place of the row with this key and JSON document.
func (o Order) Position(key string, doc []byte) Position { return NewRow(key, doc).Position(o) }

// Compare returns a negative number if a comes before b, a positive one if it
// comes after, and 0 for the same place. Both must come from o.
func (o Order) Compare(a, b Position) int {
	for i, t := range o {
		x, y := a.values[i], b.values[i]
		c := cmp.Compare(t.rank(x), t.rank(y))
		if c == 0 && !x.absent() {
			c = compare(x, y)
		}
		if t.Descending {
			c = -c
		}
		if c != 0 {
			return c
		}
	}
	return strings.Compare(a.key, b.key)
}

// The ranks of null and missing: below or above every kind.
const (
	rankLow  = 0
	rankHigh = 9
)

// rank is the first of the two things that t sorts by; the value is the second.
func (t Term) rank(v value) int {
	switch {
	case !v.absent():
		return int(v.kind)
	case t.Descending == t.NullsFirst:
		return rankHigh
	}
	return rankLow
}
