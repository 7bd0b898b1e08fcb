package term

import (
	"strings"

	"github.com/mattn/go-runewidth"
)

// Table prints the lines of [Output.TableLines].
func (o *Output) Table(header []string, rows [][]string) error {
	_, err := o.WriteString(strings.Join(o.TableLines(header, rows), "\n") + "\n")
	return err
}

// TableLines lays out a table to the terminal's width. A nil header is left out.
func (o *Output) TableLines(header []string, rows [][]string) []string {
	width, _ := o.Size()
	if header == nil {
		return layOut(rows, width)
	}
	lines := layOut(append([][]string{header}, rows...), width)
	lines[0] = o.Bold(lines[0])
	return lines
}

// layOut aligns cells in columns, and cuts the widest until the lines fit.
func layOut(rows [][]string, width int) []string {
	const gap, narrowest = 2, 4
	var widths []int
	cells := make([][]string, len(rows))
	for i, row := range rows {
		for j, cell := range row {
			cell = Clip(cell, width)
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
