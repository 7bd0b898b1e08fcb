package main

import "fmt"

// bar is one load's commits a second.
type bar struct {
	name       string
	base, ours float64
}

func drawChart(bars []bar) []byte {
	const left, width, top, row = 270, 370, 56, 52
	const grey, blue = "#9aa3ad", "#1f6feb"
	most := 1.0
	for _, b := range bars {
		most = max(most, b.base, b.ours)
	}
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="720" height="%d" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="white"/>
<text x="16" y="28" font-size="15" font-weight="bold">Durable commits a second</text>
<rect x="440" y="17" width="12" height="12" fill="%s"/><text x="458" y="28">plain SQLite</text>
<rect x="560" y="17" width="12" height="12" fill="%s"/><text x="578" y="28">hostd</text>
`, top+row*len(bars), grey, blue)
	for i, b := range bars {
		y := top + i*row
		svg = fmt.Appendf(svg, "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">%s</text>\n", left-10, y+23, b.name)
		for j, rate := range []float64{b.base, b.ours} {
			length := width * rate / most
			svg = fmt.Appendf(svg, "<rect x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"17\" fill=\"%s\"/><text x=\"%.1f\" y=\"%d\">%.0f</text>\n",
				left, y+19*j, length, []string{grey, blue}[j], left+length+6, y+19*j+13, rate)
		}
	}
	return append(svg, "</svg>\n"...)
}
