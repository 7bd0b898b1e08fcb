package query

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mattn/go-runewidth"
)

// SyntaxError is a fault in the text of a filter or an order.
type SyntaxError struct {
	Text    string // the whole input
	Offset  int    // of the fault in Text, in bytes
	Message string
}

// Error names the column, counted in characters from 1, and points at it.
func (e *SyntaxError) Error() string {
	const context = 60
	lineStart := strings.LastIndexByte(e.Text[:e.Offset], '\n') + 1
	rest, _, _ := strings.Cut(e.Text[e.Offset:], "\n")
	before, after := []rune(e.Text[lineStart:e.Offset]), []rune(rest)
	place := fmt.Sprintf("column %d", len(before)+1)
	if lineStart > 0 {
		place = fmt.Sprintf("line %d, %s", strings.Count(e.Text[:lineStart], "\n")+1, place)
	}
	lead := printable(before[max(0, len(before)-context):])
	return fmt.Sprintf("syntax error at %s: %s\n  %s%s\n  %*s^",
		place, e.Message, lead, printable(after[:min(len(after), context)]), runewidth.StringWidth(lead), "")
}

func printable(runes []rune) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return ' '
	}, string(runes))
}

type tokenKind uint8

const (
	tokenEnd    tokenKind = iota
	tokenWord             // a keyword, function or field
	tokenField            // "quoted"
	tokenText             // 'quoted'
	tokenNumber           // without its sign
	tokenSymbol
)

type token struct {
	kind       tokenKind
	text       string // without quotes
	start, end int
}

var (
	wordPattern   = regexp.MustCompile(`^[\pL_$][\pL\pM\pN_$]*`)
	numberPattern = regexp.MustCompile(`^(\d+(\.\d+)?|\.\d+)([eE][-+]?\d+)?`)
	digitsPattern = regexp.MustCompile(`^\d+`)
	symbolPattern = regexp.MustCompile(`^(==|!=|<>|<=|>=|[-+*/%=<>()\[\],.?])`)
)

// advance reads the next token into p.token.
func (p *parser) advance() {
	previous := p.token
	rest := strings.TrimLeftFunc(p.src[previous.end:], unicode.IsSpace)
	start := len(p.src) - len(rest)
	take := func(kind tokenKind, pattern *regexp.Regexp) bool {
		match := pattern.FindString(rest)
		p.token = token{kind, match, start, start + len(match)}
		return match != ""
	}
	// In a.0.1 the dots separate steps and start no fraction.
	inPath := start == previous.end && (previous.kind != tokenEnd && previous.kind != tokenSymbol || previous.text == "]")
	afterDot := previous.kind == tokenSymbol && previous.text == "."
	switch {
	case rest == "":
		p.token = token{tokenEnd, "", start, start}
	case rest[0] == '\'':
		p.quoted(tokenText, start)
	case rest[0] == '"':
		p.quoted(tokenField, start)
	case inPath && rest[0] == '.' && take(tokenSymbol, symbolPattern):
	case afterDot && take(tokenNumber, digitsPattern):
	case take(tokenWord, wordPattern), take(tokenNumber, numberPattern), take(tokenSymbol, symbolPattern):
	default:
		r, _ := utf8.DecodeRuneInString(rest)
		p.failAt(start, "unexpected %q%s", r, hints[r])
	}
}

var hints = map[rune]string{
	'&': "; write and",
	'|': "; write or, or concat(a, b) to join text",
	'!': "; write not",
	'`': `; a field's name goes in "double quotes"`,
	'‘': "; text goes in plain 'single quotes'",
	'“': "; text goes in plain 'single quotes'",
}

// quoted reads up to the closing quote. A quote inside is written twice.
func (p *parser) quoted(kind tokenKind, start int) {
	quote := p.src[start : start+1]
	end := start
	for strings.HasPrefix(p.src[end:], quote) {
		i := strings.Index(p.src[end+1:], quote)
		if i < 0 {
			p.failAt(start, "this quote is never closed")
		}
		end += i + 2
	}
	content := strings.ReplaceAll(p.src[start+1:end-1], quote+quote, quote)
	if !utf8.ValidString(content) {
		p.failAt(start, "this text is not UTF-8")
	}
	p.token = token{kind, content, start, end}
}
