package term

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"
)

// progressPause is the least time between two draws, and before the first: short work shows nothing.
const progressPause = 100 * time.Millisecond

// Progress is one line on stderr, if that is a terminal. It is safe for concurrent
// use, as the reading of an interrupted import goes on while the line is cleared.
type Progress struct {
	mu      sync.Mutex // guards the fields below
	enabled bool
	next    time.Time
	shown   bool
}

// NewProgress returns a line that is not yet drawn.
func NewProgress() *Progress {
	return &Progress{enabled: IsTerminal(os.Stderr) && os.Getenv("TERM") != "dumb", next: time.Now().Add(progressPause)}
}

// Show draws a bar for a number of rows, or only the count if total is 0.
func (p *Progress) Show(verb string, done, total int64) {
	const barWidth = 24
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.enabled || time.Now().Before(p.next) {
		return
	}
	line := verb + " " + Plural(done, "row")
	if total > 0 {
		filled := int(barWidth * done / total)
		line = fmt.Sprintf("[%s%s] %3d%% %s", strings.Repeat("=", filled), strings.Repeat(" ", barWidth-filled), 100*done/total, line)
	}
	fmt.Fprint(os.Stderr, "\r\x1b[K", line)
	p.next, p.shown = time.Now().Add(progressPause), true
}

// Clear erases the line for good.
func (p *Progress) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.shown {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
	p.enabled, p.shown = false, false
}
