package query

import (
	stdjson "encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Parse reads a filter, as text or as a JSON tree. Each ? in the text stands
// for the next of args, as JSON would encode it; after in, for a whole list. A
// fault in the text is a [*SyntaxError]. Blank text is one too, so that an
// empty variable never selects every row.
func Parse(filter string, args ...any) (Expr, error) {
	values := &bindings{args: args}
	e, err := parseFilter(filter, values)
	if err == nil {
		err = values.checkUsedUp(filter)
	}
	return e, err
}

func parseFilter(filter string, values *bindings) (e Expr, err error) {
	if isJSON(filter, '{') {
		if err = e.UnmarshalJSON([]byte(filter)); err == nil {
			err = e.root.checkSingle()
		}
		return e, err
	}
	p := parser{src: filter, bindings: values}
	if err := p.run(func() { e.root = p.single() }); err != nil {
		return Expr{}, err
	}
	return e, nil
}

func isJSON(source string, opening byte) bool {
	source = strings.TrimSpace(source)
	return source != "" && source[0] == opening
}

// bindings are the values of the question marks, which may be in several texts.
type bindings struct {
	args  []any
	bound int // how many of args are used
}

// checkUsedUp points at the end of the last text.
func (b *bindings) checkUsedUp(last string) error {
	switch {
	case b.bound == len(b.args):
		return nil
	case b.bound == 0 && isJSON(last, '{'):
		return errors.New("a filter in JSON takes no bound values")
	}
	return &SyntaxError{Text: last, Offset: len(last), Message: fmt.Sprintf("%d values are given for %d question marks", len(b.args), b.bound)}
}

// parser descends recursively, and leaves by panicking with a *SyntaxError.
type parser struct {
	*bindings
	src   string
	token token
	depth int
	terms int
}

func (p *parser) run(parse func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case *SyntaxError:
			err = r
		default:
			panic(r)
		}
	}()
	p.advance()
	parse()
	if p.token.kind != tokenEnd {
		p.expected("an operator or the end")
	}
	return nil
}

func (p *parser) failAt(offset int, format string, args ...any) {
	panic(&SyntaxError{Text: p.src, Offset: offset, Message: fmt.Sprintf(format, args...)})
}

func (p *parser) expected(what string) {
	found := "the end"
	if p.token.kind != tokenEnd {
		found = fmt.Sprintf("%.40q", p.src[p.token.start:p.token.end])
	}
	p.failAt(p.token.start, "expected %s, found %s", what, found)
}

// accept consumes the keyword or symbol want if it comes next.
func (p *parser) accept(want string) bool {
	if p.token.kind != tokenWord && p.token.kind != tokenSymbol || !strings.EqualFold(p.token.text, want) {
		return false
	}
	p.advance()
	return true
}

func (p *parser) require(want string) {
	if !p.accept(want) {
		p.expected(want)
	}
}

func (p *parser) op(at int, op string, args ...*node) *node {
	n, err := newOp(op, args...)
	if err != nil {
		p.failAt(at, "%v", err)
	}
	return n
}

// nested bounds the recursion that parentheses and prefixes cause.
func (p *parser) nested(parse func() *node) *node {
	if p.depth++; p.depth > maxDepth {
		p.failAt(p.token.start, "%v", errTooDeep)
	}
	n := parse()
	p.depth--
	return n
}

// single reads an expression that has one value.
func (p *parser) single() *node {
	at := p.token.start
	n := p.expression()
	if err := n.checkSingle(); err != nil {
		p.failAt(at, "%v", err)
	}
	return n
}

func (p *parser) expression() *node {
	return p.joined(opOr, func() *node { return p.joined(opAnd, p.negation) })
}

func (p *parser) joined(op string, term func() *node) *node {
	at := p.token.start
	terms := []*node{term()}
	for p.accept(op) {
		terms = append(terms, term())
	}
	if len(terms) == 1 {
		return terms[0]
	}
	return p.op(at, op, terms...)
}

func (p *parser) negation() *node {
	if at := p.token.start; p.accept("not") {
		return p.op(at, opNot, p.nested(p.negation))
	}
	return p.comparison()
}

var (
	comparisonOps = map[string]string{"=": opEq, "==": opEq, "!=": "neq", "<>": "neq", "<": opLt, "<=": opLte, ">": opGt, ">=": opGte}
	sumOps        = map[string]string{"+": "add", "-": "subtract"}
	productOps    = map[string]string{"*": "multiply", "/": "divide", "%": "modulo"}
	reserved      = []string{"and", "or", "not", "in", "is", "like", "ilike", "null", "true", "false"}
)

func (p *parser) acceptOp(ops map[string]string) (string, bool) {
	op, ok := ops[p.token.text]
	if !ok || p.token.kind != tokenSymbol {
		return "", false
	}
	p.advance()
	return op, true
}

func (p *parser) comparison() *node {
	left := p.sum()
	at := p.token.start
	if op, ok := p.acceptOp(comparisonOps); ok {
		return p.op(at, op, left, p.sum())
	}
	is := p.accept("is")
	negated := p.accept("not")
	var n *node
	switch {
	case is && p.accept("null"):
		n = p.op(at, opAbsent, left)
	case is && p.accept("missing"):
		n = p.op(at, opMissing, left)
	case is:
		p.expected("null or missing")
	case p.accept("in"):
		n = p.op(at, opIn, left, p.list())
	case p.accept("like"):
		n = p.like(at, opLike, left)
	case p.accept("ilike"):
		n = p.like(at, opIlike, left)
	case negated:
		p.expected("in, like or ilike")
	default:
		return left
	}
	if negated {
		return p.op(at, opNot, n)
	}
	return n
}

func (p *parser) like(at int, op string, subject *node) *node {
	pattern := p.sum()
	if escapeAt := p.token.start; p.accept("escape") {
		return p.op(escapeAt, op, subject, pattern, p.operand())
	}
	return p.op(at, op, subject, pattern)
}

func (p *parser) sum() *node {
	return p.chain(sumOps, func() *node { return p.chain(productOps, p.operand) })
}

func (p *parser) chain(ops map[string]string, term func() *node) *node {
	left := term()
	for {
		at := p.token.start
		op, ok := p.acceptOp(ops)
		if !ok {
			return left
		}
		left = p.op(at, op, left, term())
	}
}

func (p *parser) operand() *node {
	t := p.token
	if p.terms++; p.terms > maxTerms {
		p.failAt(t.start, "%v", errTooLarge)
	}
	switch {
	case t.kind == tokenNumber:
		return p.number("")
	case t.kind == tokenText:
		p.advance()
		return newVal(jsontext.Value(quoteJSON(t.text)))
	case p.accept("true"), p.accept("false"), p.accept("null"):
		return newVal(jsontext.Value(strings.ToLower(t.text)))
	case p.accept("?"):
		return p.boundValue(t.start)
	case p.accept("$key"):
		return p.op(t.start, opKey)
	case p.accept("-"):
		if p.token.kind == tokenNumber {
			return p.number("-")
		}
		return p.op(t.start, "subtract", newVal(jsontext.Value("0")), p.nested(p.operand))
	case p.accept("("):
		n := p.nested(p.expression)
		p.require(")")
		return n
	case t.kind == tokenField, t.kind == tokenWord && !slices.Contains(reserved, strings.ToLower(t.text)):
		p.advance()
		if t.kind == tokenWord && p.accept("(") {
			return p.call(t)
		}
		return p.field(t)
	}
	p.expected("a field or a value")
	return nil
}

func (p *parser) number(sign string) *node {
	digits := strings.TrimLeft(p.token.text, "0")
	if !digitsPattern.MatchString(digits) {
		digits = "0" + digits
	}
	p.advance()
	return newVal(jsontext.Value(sign + digits))
}

var bindOptions = json.JoinOptions(json.Deterministic(true), jsontext.PreserveRawStrings(true),
	json.WithMarshalers(json.MarshalFunc(func(n stdjson.Number) ([]byte, error) { return stdjson.Marshal(n) })))

func (p *parser) boundValue(at int) *node {
	if p.bound == len(p.args) {
		p.failAt(at, "no value is given for this ?")
	}
	raw, err := json.Marshal(p.args[p.bound], bindOptions)
	if err != nil {
		p.failAt(at, "the value for this ? is not JSON: %v", err)
	}
	n := newVal(raw)
	n.isTime = isTime(p.args[p.bound])
	p.bound++
	return n
}

// list reads what follows in: values in round or square brackets, one ?, or a field or call with an array.
func (p *parser) list() *node {
	if at := p.token.start; p.accept("?") {
		return p.boundValue(at)
	}
	if p.token.kind == tokenWord || p.token.kind == tokenField {
		return p.nested(p.operand)
	}
	closing := "]"
	if !p.accept("[") {
		p.require("(")
		closing = ")"
	}
	var items []string
	times := 0
	p.commaSeparated(closing, func() {
		at := p.token.start
		item := p.nested(p.operand)
		if item.op != opVal {
			p.failAt(at, "the list of in holds only values; text goes in 'single quotes', and a field with an array needs no brackets")
		}
		if items = append(items, string(item.raw)); item.isTime {
			times++
		}
	})
	list := newVal(jsontext.Value("[" + strings.Join(items, ",") + "]"))
	list.isTime = times > 0 && times == len(items)
	return list
}

func (p *parser) commaSeparated(closing string, item func()) {
	for first := true; !p.accept(closing); first = false {
		if !first && !p.accept(",") {
			p.expected("a comma or " + closing)
		}
		item()
	}
}

func (p *parser) call(name token) *node {
	op := name.text
	for known := range functions {
		if strings.EqualFold(known, op) {
			op = known
		}
	}
	var args []*node
	p.commaSeparated(")", func() { args = append(args, p.nested(p.expression)) })
	return p.op(name.start, op, args...)
}

func (p *parser) field(first token) *node {
	path := []string{first.text}
	for len(path) <= maxSteps {
		dotted := p.accept(".")
		if !dotted && !p.accept("[") {
			break
		}
		_, isPosition := arrayPosition(p.token.text)
		switch kind := p.token.kind; {
		case kind == tokenField, kind == tokenNumber && isPosition, kind == tokenWord && dotted, kind == tokenText && !dotted:
			path = append(path, p.token.text)
			p.advance()
		default:
			p.expected("a field's name or an array position")
		}
		if !dotted {
			p.require("]")
		}
	}
	n, err := newRef(path)
	if err != nil {
		p.failAt(first.start, "%v", err)
	}
	n.quoted = first.kind == tokenField && len(path) == 1
	return n
}
