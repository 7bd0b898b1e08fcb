package query

// Repeats is how many times over the longest text that e builds can hold one
// field of a row: 0 if it builds none, and 3 for concat(a, concat(a, b), a).
func (e Expr) Repeats() int {
	if e.root == nil {
		return 0
	}
	return e.root.repeats()
}

func (n *node) repeats() (most int) {
	if n.op != opConcat {
		for _, arg := range n.args {
			most = max(most, arg.repeats())
		}
		return most
	}
	counts := map[string]int{}
	n.countFields(counts)
	for _, count := range counts {
		most = max(most, count)
	}
	return most
}

// countFields counts the uses of each top-level field.
func (n *node) countFields(counts map[string]int) {
	if n.op == opRef {
		counts[n.path[0]]++
	}
	for _, arg := range n.args {
		arg.countFields(counts)
	}
}
