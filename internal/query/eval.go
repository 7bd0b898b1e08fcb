package query

import "slices"

// Match reports whether e is true for the row with this key and JSON document.
func (e Expr) Match(key string, doc []byte) bool {
	return e.root == nil || e.root.eval(key, doc).isTrue()
}

func (n *node) eval(key string, doc []byte) value {
	switch n.op {
	case opVal:
		return n.val
	case opRef:
		return lookup(doc, n.path)
	case opKey:
		return text(key)
	case opAnd, opOr:
		decisive := boolean(n.op == opOr)
		result := boolean(n.op == opAnd)
		for _, arg := range n.args {
			if v := arg.eval(key, doc); v == decisive {
				return v
			} else if v.kind != kindBool {
				result = null
			}
		}
		return result
	case opIn:
		v := n.args[0].eval(key, doc)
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
		args[i] = arg.eval(key, doc)
	}
	return functions[n.op].apply(args)
}
