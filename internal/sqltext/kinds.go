package sqltext

import "strings"

// Writes reports whether a statement is of a kind that changes the database.
func Writes(statement string) bool {
	verb := Verb(statement)
	if verb != "WITH" {
		return verb != "SELECT" && verb != "VALUES" && verb != "EXPLAIN" && verb != "PRAGMA"
	}
	// The statement proper follows a bracket that closes a common table expression.
	for at, depth, before := 0, 0, ""; at < len(statement); {
		start, end := token(statement, at)
		word := strings.ToUpper(statement[start:end])
		switch {
		case word == "(":
			depth++
		case word == ")":
			depth--
		case depth == 0 && before == ")" && word != "," && word != "AS":
			return word != "SELECT" && word != "VALUES"
		}
		at, before = end, word
	}
	return false
}

// NewName returns the name that ALTER TABLE … RENAME TO gives, without its quotes, or "".
func NewName(statement string) string {
	var before [2]string
	for at := 0; at < len(statement); {
		start, end := token(statement, at)
		if before == [2]string{"RENAME", "TO"} {
			return nameAt(statement, start)
		}
		at, before = end, [2]string{before[1], strings.ToUpper(statement[start:end])}
	}
	return ""
}

// nameAt reads the name that starts at a token, without its quotes.
func nameAt(statement string, start int) string {
	name, _ := readName(statement, start)
	return name
}

func readName(statement string, from int) (name string, end int) {
	start, end := token(statement, from)
	if start == end {
		return "", end
	}
	switch quote := statement[start : start+1]; quote {
	case "[":
		return strings.TrimSuffix(statement[start+1:end], "]"), end
	case "'", `"`, "`":
		for strings.HasPrefix(statement[end:], quote) { // a doubled one stands for itself
			_, end = token(statement, end)
		}
		return strings.ReplaceAll(strings.TrimSuffix(statement[start+1:end], quote), quote+quote, quote), end
	}
	return statement[start:end], end
}

// Pragma returns the name of a PRAGMA in lower case, and whether it has an argument. Others give "".
func Pragma(statement string) (name string, hasArgument bool) {
	if Verb(statement) != "PRAGMA" {
		return "", false
	}
	_, at := token(statement, 0)
	name, at = readName(statement, at)
	start, end := token(statement, at)
	if statement[start:end] == "." {
		name, at = readName(statement, end)
		start, end = token(statement, at)
	}
	return strings.ToLower(name), statement[start:end] == "=" || statement[start:end] == "("
}

// Subject reads the statements of a dump. For "CREATE … name" it returns the kind of
// object, and for "INSERT INTO name" the kind INSERT, with the text after the name. Others give "".
func Subject(statement string) (kind, name, rest string) {
	verb := Verb(statement)
	if verb != "CREATE" && verb != "INSERT" {
		return "", "", ""
	}
	for at := 0; ; {
		start, end := token(statement, at)
		switch word := strings.ToUpper(statement[start:end]); word {
		case "INSERT", "TABLE", "INDEX", "VIEW", "TRIGGER":
			kind = word
		case "CREATE", "UNIQUE", "VIRTUAL", "IF", "NOT", "EXISTS", "INTO":
		default:
			if kind == "" {
				return "", "", ""
			}
			name, end = readName(statement, start)
			return kind, name, statement[end:]
		}
		at = end
	}
}
