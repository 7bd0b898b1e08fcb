package query

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// String writes e as text for people. [Parse] reads it back, unless e compares
// with an array or an object, for which the text has no syntax.
func (e Expr) String() string {
	if e.root == nil {
		return ""
	}
	return e.root.format()
}

var infix = map[string]string{
	opAnd: "and", opOr: "or", opLike: "like", opIlike: "ilike",
	opEq: "=", opGt: ">", opGte: ">=", opLt: "<", opLte: "<=",
	"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "modulo": "%",
}

func (n *node) format() string {
	switch n.op {
	case opVal:
		if n.val.kind == kindText {
			return quote(n.val.s, "'")
		}
		return string(n.raw)
	case opRef:
		return formatPath(n.path)
	case opKey:
		return "$key"
	case opNot:
		return "not " + n.args[0].formatOperand()
	case opAbsent:
		return n.args[0].formatOperand() + " is null"
	case opMissing:
		return n.args[0].formatOperand() + " is missing"
	case opMember:
		return n.args[0].formatOperand() + " in " + n.args[1].formatArray()
	case opCollate:
		return n.args[0].format() + " collate " + n.args[1].format()
	case opLike, opIlike:
		operands := mapped(n.args, (*node).formatOperand)
		return operands[0] + " " + n.op + " " + strings.Join(operands[1:], " escape ")
	case opIn:
		items, _ := elements(n.args[1].raw) // newOp has read them once
		list := mapped(items, func(item jsontext.Value) string { return newVal(item).format() })
		return n.args[0].formatOperand() + " in (" + strings.Join(list, ", ") + ")"
	}
	if symbol, ok := infix[n.op]; ok {
		return strings.Join(mapped(n.args, func(arg *node) string {
			if (n.op == opAnd || n.op == opOr) && arg.op != opAnd && arg.op != opOr {
				return arg.format()
			}
			return arg.formatOperand()
		}), " "+symbol+" ")
	}
	return n.op + "(" + strings.Join(mapped(n.args, (*node).format), ", ") + ")"
}

func (n *node) formatOperand() string {
	if infix[n.op] != "" || slices.Contains([]string{opNot, opAbsent, opMissing, opIn, opMember}, n.op) {
		return "(" + n.format() + ")"
	}
	return n.format()
}

// formatArray keeps clear of parentheses, which after in would make a list.
func (n *node) formatArray() string {
	if operand := n.formatOperand(); operand[0] != '(' {
		return operand
	}
	return "coalesce(" + n.format() + ")"
}

func formatPath(path []string) string {
	var b strings.Builder
	for i, step := range path {
		if _, ok := arrayPosition(step); ok && i > 0 {
			b.WriteString("[" + step + "]")
			continue
		}
		if i > 0 {
			b.WriteByte('.')
		}
		isKeyword := slices.ContainsFunc(reserved, func(word string) bool { return strings.EqualFold(word, step) })
		if step == "" || step[0] == '$' || isKeyword || wordPattern.FindString(step) != step {
			step = quote(step, `"`)
		}
		b.WriteString(step)
	}
	return b.String()
}

// quote encloses s in marks and doubles those inside, as filters and SQL both do.
func quote(s, mark string) string {
	return mark + strings.ReplaceAll(s, mark, mark+mark) + mark
}

func mapped[T, U any](items []T, f func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}
