package query

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// Grouping turns rows into groups. A group is a row too: its key is the JSON list
// of what it is grouped by, and its document has a field for each output.
type Grouping struct {
	by, aggregates []output
}

// output is one field of a group's document, and its JSON form.
type output struct {
	// Aggregate is empty for something to group by. Expr is zero for count().
	Aggregate string `json:"op"`
	Expr      Expr   `json:"expr"`
	Name      string `json:"as"`
}

const (
	maxOutputs = 32
	aggCount   = "count"
	aggSum     = "sum"
	aggMin     = "min"
	aggMax     = "max"
	aggAvg     = "avg"
)

var aggregateNames = []string{aggCount, aggSum, aggMin, aggMax, aggAvg}

func parseGrouping(by, aggregates string, values *bindings) (g *Grouping, err error) {
	g = &Grouping{}
	if by != "" {
		err = g.parse(by, values, false)
	}
	if err == nil {
		err = g.parse(cmp.Or(aggregates, "count() as count"), values, true)
	}
	return g, err
}

func (g *Grouping) parse(source string, values *bindings, aggregates bool) error {
	if !isJSON(source, '[') {
		p := parser{src: source, bindings: values}
		return p.run(func() {
			for more := true; more; more = p.accept(",") {
				at := p.token.start
				if err := g.add(p.output(aggregates), aggregates); err != nil {
					p.failAt(at, "%v", err)
				}
			}
			if p.token.kind != tokenEnd {
				p.expected("as or a comma")
			}
		})
	}
	var outputs []output
	if err := json.Unmarshal([]byte(source), &outputs, json.RejectUnknownMembers(true)); err != nil {
		return fmt.Errorf(`groupBy is text or a list of {"expr":…,"as":…}, and select one of {"op":…,"expr":…,"as":…}: %w`, err)
	}
	for _, o := range outputs {
		if err := g.add(o, aggregates); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) output(aggregate bool) (o output) {
	if !aggregate {
		o.Expr.root = p.expression()
	} else {
		if o.Aggregate = strings.ToLower(p.token.text); p.token.kind != tokenWord || !slices.Contains(aggregateNames, o.Aggregate) {
			p.expected("count, sum, min, max or avg")
		}
		p.advance()
		p.require("(")
		if o.Aggregate == aggCount && p.accept("*") || p.token.kind == tokenSymbol && p.token.text == ")" {
			p.require(")")
		} else {
			o.Expr.root = p.single()
			p.require(")")
		}
	}
	if p.accept("as") {
		if o.Name = p.token.text; p.token.kind != tokenWord && p.token.kind != tokenField {
			p.expected("a name")
		}
		p.advance()
	}
	return o
}

func (g *Grouping) add(o output, aggregate bool) error {
	n := o.Expr.root
	switch {
	case aggregate && !slices.Contains(aggregateNames, o.Aggregate):
		return fmt.Errorf("the op of select is count, sum, min, max or avg, not %.40q", o.Aggregate)
	case !aggregate && (o.Aggregate != "" || n == nil || n.op == opVal):
		return errors.New("only a field or an expression can be grouped by")
	case n == nil && o.Aggregate != aggCount:
		return fmt.Errorf("%s needs a field or an expression", o.Aggregate)
	case aggregate && n.checkSingle() != nil:
		return n.checkSingle()
	case !aggregate && n.lists() && slices.ContainsFunc(g.by, func(other output) bool { return other.Expr.root.lists() }):
		return errors.New("only one of the things to group by can be each(…) or words(…)")
	case o.Expr.Repeats() > maxIndexRepeats:
		return fmt.Errorf("a group can join a field to itself at most %d times", maxIndexRepeats)
	case len(g.by)+len(g.aggregates) == maxOutputs || !aggregate && len(g.by) == maxOrderTerms/2:
		return fmt.Errorf("a group can have at most %d fields, and be grouped by %d", maxOutputs, maxOrderTerms/2)
	}
	if o.Name = cmp.Or(o.Name, o.defaultName()); g.named(o.Name) {
		return fmt.Errorf("two fields of a group are called %q: name one with as", o.Name)
	}
	if aggregate {
		g.aggregates = append(g.aggregates, o)
	} else {
		g.by = append(g.by, o)
	}
	return nil
}

func (o output) defaultName() string {
	n := o.Expr.root
	if o.Aggregate != "" {
		return o.Aggregate
	} else if n.lists() {
		n = n.args[0]
	}
	if n.op == opRef {
		return strings.Join(n.path, ".")
	}
	return n.format()
}

func (g *Grouping) named(name string) bool {
	return slices.ContainsFunc(slices.Concat(g.by, g.aggregates), func(o output) bool { return o.Name == name })
}

func (o output) field() *node {
	return &node{op: opRef, path: []string{o.Name}, spelled: fmt.Sprintf("%q", []string{o.Name}), size: 1}
}

// resolve makes an order one of the groups' documents. Ties go by what is grouped by.
func (g *Grouping) resolve(order Order) (Order, error) {
	var err error
	var rename func(n *node) *node
	rename = func(n *node) *node {
		if n.op == opRef && g.named(n.path[0]) {
			return n
		}
		if i := slices.IndexFunc(g.by, func(o output) bool { return o.Expr.root.equals(n) }); i >= 0 {
			return g.by[i].field()
		}
		if n.op == opRef {
			names := mapped(slices.Concat(g.by, g.aggregates), func(o output) string { return formatPath([]string{o.Name}) })
			err = fmt.Errorf("the order has %s, and a group has only %s", n.format(), strings.Join(names, ", "))
		}
		copied := *n
		copied.args = mapped(n.args, rename)
		return &copied
	}
	resolved := mapped(order, func(t Term) Term {
		t.Expr.root = rename(t.Expr.root)
		return t
	})
	return append(resolved, mapped(g.by, func(o output) Term { return Term{Expr: Expr{o.field()}} })...), err
}
