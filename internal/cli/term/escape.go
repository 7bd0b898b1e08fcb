package term

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mattn/go-runewidth"
)

// Clip escapes text and cuts it to a width, without reading all of a long one.
func Clip(text string, width int) string {
	const bytesPerColumn = 32 // enough for emoji sequences
	return runewidth.Truncate(Escape(text[:min(len(text), bytesPerColumn*width)]), width, "…")
}

func actsOnTerminal(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// terminalJSON takes whole lines of JSON, and spells as JSON escapes the
// characters that JSON allows and a terminal would act on.
type terminalJSON struct{ io.Writer }

func (t terminalJSON) Write(line []byte) (int, error) {
	var shown []byte
	for _, r := range string(line) {
		if r != '\n' && actsOnTerminal(r) {
			shown = fmt.Appendf(shown, `\u%04x`, r)
		} else {
			shown = utf8.AppendRune(shown, r)
		}
	}
	_, err := t.Writer.Write(shown)
	return len(line), err
}

// Escape shows the characters that would act on a terminal, such as ESC, as Go escapes.
func Escape(text string) string {
	var shown strings.Builder
	for _, r := range text {
		if actsOnTerminal(r) {
			shown.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			shown.WriteRune(r)
		}
	}
	return shown.String()
}

// EscapeLines is Escape for text of several lines.
func EscapeLines(text string) string {
	lines := strings.Split(text, "\n")
	for i := range lines {
		lines[i] = Escape(lines[i])
	}
	return strings.Join(lines, "\n")
}
