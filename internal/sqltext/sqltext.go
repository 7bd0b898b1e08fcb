// Package sqltext finds where SQLite's statements begin and end, which
// go-sqlite3 knows but does not tell.
//
// It knows SQLite's quotes, comments and trigger bodies, but does not parse. It
// takes any text and never fails: what is malformed is left for SQLite to refuse.
package sqltext

import "strings"

// token returns the bounds of the first token at or after from. It skips white
// space and comments, and takes quoted text whole. start is len(text) at the end.
func token(text string, from int) (start, end int) {
	through := func(from int, closer string) int {
		if n := strings.Index(text[from:], closer); n >= 0 {
			return from + n + len(closer)
		}
		return len(text)
	}
	for i := from; i < len(text); {
		switch c := text[i]; {
		case strings.IndexByte(" \t\r\n\f", c) >= 0:
			i++
		case strings.HasPrefix(text[i:], "\ufeff"):
			i += len("\ufeff")
		case strings.HasPrefix(text[i:], "--"):
			i = through(i, "\n")
		case strings.HasPrefix(text[i:], "/*"):
			i = through(i+2, "*/")
		case c == '\'' || c == '"' || c == '`':
			return i, through(i+1, string(c))
		case c == '[':
			return i, through(i, "]")
		default:
			for end = i; end < len(text) && inWord(text[end]); end++ {
			}
			return i, max(end, i+1)
		}
	}
	return len(text), len(text)
}

func inWord(c byte) bool {
	return c >= 0x80 || c == '_' || c == '$' || c >= '0' && c <= '9' || c|0x20 >= 'a' && c|0x20 <= 'z'
}

// Verb returns a statement's first word, in upper case.
func Verb(statement string) string {
	start, end := token(statement, 0)
	return strings.ToUpper(statement[start:end])
}

// Split returns the statements in text, without the comments and semicolons between them.
func Split(text string) []string {
	var statements []string
	for at := 0; at < len(text); {
		var statement string
		if statement, at = next(text, at); statement != "" {
			statements = append(statements, statement)
		}
	}
	return statements
}

// SplitAsWritten divides text as a driver does that compiles it piece by piece: each
// statement keeps its comments and its semicolon. If only a comment or a semicolon
// follows the last, that is one more, which is empty.
func SplitAsWritten(text string) []string {
	var statements []string
	for text != "" {
		statement, end := next(text, 0)
		if statement != "" {
			statements = append(statements, text[:end])
		}
		if text = strings.TrimSpace(text[end:]); statement == "" && text == "" {
			statements = append(statements, "")
		}
	}
	return statements
}

// Start returns where the first token is, or len(text) if there is only white space and comments.
func Start(text string) int {
	start, _ := token(text, 0)
	return start
}

// Cut returns the first statement of a text that may go on, and what follows it.
// closed says that its semicolon was there, so that more text cannot change it.
func Cut(text string) (statement, rest string, closed bool) {
	statement, end := next(text, 0)
	after, _ := token(text, Start(text)+len(statement))
	return statement, text[end:], after < len(text)
}

// next returns the statement at from, and where the rest begins. The body of a
// trigger has semicolons of its own, and ends with "; END".
func next(text string, from int) (statement string, rest int) {
	first, _ := token(text, from)
	last, opening, inTrigger := first, true, false
	var before [2]string
	for {
		start, end := token(text, last)
		word := text[start:end]
		if word == "" || word == ";" && !inTrigger || word == ";" && before[0] == ";" && strings.EqualFold(before[1], "END") {
			return text[first:last], end
		}
		if opening {
			switch strings.ToUpper(word) {
			case "EXPLAIN", "QUERY", "PLAN", "CREATE", "TEMP", "TEMPORARY":
			default:
				opening, inTrigger = false, strings.EqualFold(word, "TRIGGER")
			}
		}
		last, before = end, [2]string{before[1], word}
	}
}
