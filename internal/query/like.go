package query

import (
	"errors"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// pattern is that of like: code points, and the wildcards below.
type pattern []rune

const (
	anyText rune = -1 - iota
	anyOne
	// dangling is an escape with nothing after it. It matches nothing.
	dangling
)

// newPattern takes the second argument of like, and its third if there is one.
func newPattern(args []value) pattern {
	escape, escaped := dangling, false
	if len(args) > 1 {
		escape, _ = utf8.DecodeRuneInString(args[1].s)
	}
	p := make(pattern, 0, len(args[0].s))
	for _, r := range args[0].s {
		switch {
		case escaped:
			p[len(p)-1], escaped = r, false
		case r == escape:
			p, escaped = append(p, dangling), true
		case r == '%':
			p = append(p, anyText)
		case r == '_':
			p = append(p, anyOne)
		default:
			p = append(p, r)
		}
	}
	return p
}

func checkEscape(source, escape *node) error {
	if escape.val.kind != kindText || utf8.RuneCountInString(escape.val.s) != 1 {
		return errors.New(`escape needs one character, such as '\'`)
	}
	if source.val.kind == kindText && slices.Contains(newPattern([]value{source.val, escape.val}), dangling) {
		return errors.New("the pattern ends in its escape character; to match that, write it twice")
	}
	return nil
}

// prefix is the text that every match starts with.
func (p pattern) prefix() string {
	if i := slices.IndexFunc(p, func(r rune) bool { return r < 0 }); i >= 0 {
		p = p[:i]
	}
	return string(p)
}

func matching(prepare func(rune) rune) function {
	return function{2, 3, func(args []value) value {
		if args[0].absent() || args[1].absent() {
			return null
		}
		if args[0].kind != kindText || args[1].kind != kindText {
			return boolean(false)
		}
		return boolean(pattern(mapped(newPattern(args[1:]), prepare)).matches(strings.Map(prepare, args[0].s)))
	}}
}

// matches retries only the last %, so the cost is at most len(s) × len(p).
func (p pattern) matches(s string) bool {
	var retryText string
	var retryPattern pattern
	canRetry := false
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case len(p) > 0 && p[0] == anyText:
			p = p[1:]
			retryText, retryPattern, canRetry = s, p, true
		case len(p) > 0 && (p[0] == anyOne || p[0] == r):
			s, p = s[size:], p[1:]
		case canRetry:
			_, size = utf8.DecodeRuneInString(retryText)
			retryText = retryText[size:]
			s, p = retryText, retryPattern
		default:
			return false
		}
	}
	return !slices.ContainsFunc(p, func(r rune) bool { return r != anyText })
}

// fold maps all the cases of a letter to one of them.
func fold(r rune) rune {
	least := r
	for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
		least = min(least, other)
	}
	return least
}
