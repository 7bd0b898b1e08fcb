package main

import (
	"fmt"
	"time"
)

// timeline is when the watcher heard of each row, and when the leader was killed.
type timeline struct {
	heard  []time.Time
	killed time.Time
}

// failover is the watcher's longest wait after the kill, and when it began.
func (t timeline) failover() (longest time.Duration, began time.Time) {
	last := t.killed
	for _, at := range t.heard {
		if at.After(last) {
			if at.Sub(last) > longest {
				longest, began = at.Sub(last), last
			}
			last = at
		}
	}
	return longest, began
}

func (t timeline) picture() []byte {
	const left, top, width, height = 50, 45, 640, 170
	length := t.heard[len(t.heard)-1].Sub(t.heard[0])
	x := func(at time.Time) float64 { return left + width*float64(at.Sub(t.heard[0]))/float64(length) }
	var points []byte
	for i, at := range t.heard {
		points = fmt.Appendf(points, "H%.1fV%.1f", x(at), top+height-height*float64(i+1)/float64(len(t.heard)))
	}
	pause, began := t.failover()
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="720" height="250" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="white"/>
<text x="16" y="24" font-size="15" font-weight="bold">Rows heard by a watcher while three processes import</text>
<rect x="%.1[1]f" y="%[4]d" width="%.1[2]f" height="%[6]d" fill="#f5b5b0"/>
<text x="%.1[3]f" y="190" fill="#b3261e">SIGKILL to the leader: %.1[7]f ms without a commit</text>
<path d="M%[5]d %[4]dv%[6]dh640" fill="none" stroke="#9aa3ad"/>
<path d="M%[5]d 215%[8]s" fill="none" stroke="#1f6feb" stroke-width="2"/>
<text x="44" y="50" text-anchor="end">%[9]d</text><text x="44" y="219" text-anchor="end">0</text>
<text x="690" y="234" text-anchor="end">%[10]d ms</text>
</svg>
`, x(began), x(began.Add(pause))-x(began), x(began.Add(pause))+6, top, left, height, pause.Seconds()*1000, points, len(t.heard), length.Milliseconds())
}
