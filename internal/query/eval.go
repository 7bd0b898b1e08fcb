package query

import "slices"

// Row is a key and a JSON document, as expressions read them.
type Row struct {
	key string
	doc []byte
	// fields, unless nil, has those that were read, by their spelled paths.
	fields map[string]value
}

// NewRow returns a row for one filter and one order.
func NewRow(key string, doc []byte) Row { return Row{key: key, doc: doc} }

// NewSharedRow returns a row that many are tried on, by one goroutine. It reads each field once.
func NewSharedRow(key string, doc []byte) Row {
	return Row{key: key, doc: doc, fields: map[string]value{}}
}

// Matches reports whether e is true for the row.
func (r Row) Matches(e Expr) bool { return e.root == nil || e.root.eval(r).isTrue() }

// Position returns the row's place under an order.
func (r Row) Position(o Order) Position {
	return Position{mapped(o, func(t Term) value { return t.Expr.root.eval(r) }), r.key}
}

// values returns the one value of n or, for each and words, all that are not null, sorted and without repeats.
func (r Row) values(n *node) (found []value) {
	if !n.lists() {
		return []value{n.eval(r)}
	}
	if v := n.args[0].eval(r); n.op == opWords {
		found = mapped(words(v), text)
	} else if v.kind == kindArray {
		found = slices.DeleteFunc(v.elements(), value.absent)
	}
	slices.SortFunc(found, compare)
	return slices.CompactFunc(found, func(a, b value) bool { return compare(a, b) == 0 })
}

func (r Row) field(ref *node) value {
	v, read := r.fields[ref.spelled]
	if !read {
		if v = lookup(r.doc, ref.path); r.fields != nil {
			r.fields[ref.spelled] = v
		}
	}
	return v
}

// Match reports whether e is true for the row with this key and JSON document.
func (e Expr) Match(key string, doc []byte) bool { return NewRow(key, doc).Matches(e) }

func (n *node) eval(row Row) value {
	switch n.op {
	case opVal:
		return n.val
	case opRef:
		return row.field(n)
	case opKey:
		return text(row.key)
	case opAnd, opOr:
		decisive := boolean(n.op == opOr)
		result := boolean(n.op == opAnd)
		for _, arg := range n.args {
			if v := arg.eval(row); v == decisive {
				return v
			} else if v.kind != kindBool {
				result = null
			}
		}
		return result
	case opIn:
		v := n.args[0].eval(row)
		if v.absent() {
			return null
		}
		_, found := slices.BinarySearchFunc(n.list, v, compare)
		if !found && n.listHasNull {
			return null
		}
		return boolean(found)
	}
	args := make([]value, len(n.args))
	for i, arg := range n.args {
		args[i] = arg.eval(row)
	}
	return functions[n.op].apply(args)
}
