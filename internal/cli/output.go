package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
)

// output is standard output: tables for a terminal, JSON lines for all else.
// It is buffered, so a command that waits must flush first.
type output struct {
	*bufio.Writer
	jsonLines io.Writer
	encoder   *json.Encoder
	forceJSON bool
	terminal  bool
}

func newOutput() *output {
	o := &output{Writer: bufio.NewWriterSize(os.Stdout, 64<<10), terminal: term.IsTerminal(int(os.Stdout.Fd()))}
	if o.jsonLines = o.Writer; o.terminal {
		o.jsonLines = terminalJSON{o.Writer}
	}
	o.encoder = json.NewEncoder(o.jsonLines)
	o.encoder.SetEscapeHTML(false)
	return o
}

// tables reports whether the reader is a person.
func (o *output) tables() bool { return o.terminal && !o.forceJSON }

func (o *output) flush() error { return o.Flush() }

// json prints one value on one line.
func (o *output) json(value any) error { return o.encoder.Encode(value) }

// show prints value as JSON, or the rows under their header.
func (o *output) show(value any, header []string, rows ...[]string) error {
	if !o.tables() {
		return o.json(value)
	}
	return o.table(header, rows)
}

// showEach prints each value as JSON, or a table with a row for each.
func showEach[T any](o *output, values []T, header []string, row func(T) []string) error {
	var rows [][]string
	for _, value := range values {
		if o.tables() {
			rows = append(rows, row(value))
		} else if err := o.json(value); err != nil {
			return err
		}
	}
	if !o.tables() {
		return nil
	}
	return o.table(header, rows)
}

// size returns the terminal's columns and lines.
func (o *output) size() (width, height int) {
	width, height, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || width == 0 || height == 0 {
		return 80, 24
	}
	return width, height
}

func (o *output) bold(text string) string {
	if os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" {
		return text
	}
	return "\x1b[1m" + text + "\x1b[0m"
}

func (o *output) table(header []string, rows [][]string) error {
	_, err := o.WriteString(strings.Join(o.tableLines(header, rows), "\n") + "\n")
	return err
}

// tableLines lays out a table to the terminal's width. A nil header is left out.
func (o *output) tableLines(header []string, rows [][]string) []string {
	width, _ := o.size()
	if header == nil {
		return layOut(rows, width)
	}
	lines := layOut(append([][]string{header}, rows...), width)
	lines[0] = o.bold(lines[0])
	return lines
}

// redraw replaces the screen with lines, as many as fit.
func (o *output) redraw(lines []string) error {
	_, height := o.size()
	if room := max(height-1, 2); len(lines) > room {
		lines = append(lines[:room-1:room-1], "… and "+strconv.Itoa(len(lines)-room+1)+" more")
	}
	_, _ = o.WriteString("\x1b[H\x1b[J" + strings.Join(lines, "\n") + "\n") // flush has the error
	return o.flush()
}

// layOut aligns cells in columns, and cuts the widest until the lines fit.
func layOut(rows [][]string, width int) []string {
	const gap, narrowest = 2, 4
	var widths []int
	cells := make([][]string, len(rows))
	for i, row := range rows {
		for j, cell := range row {
			cell = clip(cell, width)
			cells[i] = append(cells[i], cell)
			if j == len(widths) {
				widths = append(widths, 0)
			}
			widths[j] = max(widths[j], runewidth.StringWidth(cell))
		}
	}
	for len(widths) > 0 {
		total, widest := gap*(len(widths)-1), 0
		for j, w := range widths {
			if total += w; w >= widths[widest] {
				widest = j
			}
		}
		if total <= width || widths[widest] <= narrowest {
			break
		}
		widths[widest]--
	}
	lines := make([]string, len(rows))
	for i, row := range cells {
		for j, cell := range row {
			row[j] = runewidth.FillRight(runewidth.Truncate(cell, widths[j], "…"), widths[j]+gap)
		}
		lines[i] = runewidth.Truncate(strings.TrimRight(strings.Join(row, ""), " "), width, "…")
	}
	return lines
}

// clip escapes text and cuts it to a width, without reading all of a long one.
func clip(text string, width int) string {
	const bytesPerColumn = 32 // enough for emoji sequences
	return runewidth.Truncate(escape(text[:min(len(text), bytesPerColumn*width)]), width, "…")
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

// escape shows the characters that would act on a terminal, such as ESC, as Go escapes.
func escape(text string) string {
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

// escapeLines is escape for text of several lines.
func escapeLines(text string) string {
	lines := strings.Split(text, "\n")
	for i := range lines {
		lines[i] = escape(lines[i])
	}
	return strings.Join(lines, "\n")
}

func itoa[N int | int64](n N) string { return strconv.FormatInt(int64(n), 10) }
