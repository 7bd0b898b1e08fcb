package leader

import (
	"time"

	"github.com/hostd/hostd/internal/adapter"
)

const (
	// silenceTick is the most that one look adds to a silence, however long
	// ago the last was: time in which the accuser did not run is no evidence.
	silenceTick = 50 * time.Millisecond
	// pingAfter is the silence after which the leader is pinged.
	pingAfter = 500 * time.Millisecond
	// A stopped leader has stoppedWait to answer. One that may only be slow has
	// slowWait, doubled for each such leader that was deposed of late.
	stoppedWait  = 100 * time.Millisecond
	slowWait     = 400 * time.Millisecond
	maxStrikes   = 5
	strikeMemory = time.Minute
)

type verdict int

const (
	keepWaiting verdict = iota
	pingNow
	foundStopped
	foundSlow
)

// silence judges a process that shows no sign of life. It has no clock.
type silence struct {
	strikes int
	lasted  time.Duration
}

// tick notes one more tick of silence. stopped is asked only when it matters.
func (s *silence) tick(stopped func() bool) verdict {
	s.lasted += silenceTick
	switch {
	case s.lasted == pingAfter:
		return pingNow
	case s.lasted < pingAfter+stoppedWait:
		return keepWaiting
	case stopped():
		return foundStopped
	case s.lasted >= pingAfter+slowWait<<s.strikes:
		return foundSlow
	}
	return keepWaiting
}

// strikes returns the strikes that still count in a term.
func strikes(term adapter.Term, now time.Time) int {
	if now.Sub(term.Won) > strikeMemory {
		return 0
	}
	return min(max(term.Strikes, 0), maxStrikes)
}
