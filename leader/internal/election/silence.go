package election

import "time"

// Tick is how often a silent leader is looked at. Silence is counted in ticks,
// not by a clock: time in which the accuser did not run is no evidence.
const Tick = 50 * time.Millisecond

const (
	// pingAfter is the silence after which the leader is pinged.
	pingAfter = 500 * time.Millisecond
	// A stopped leader has stoppedWait to answer. One that may only be slow has
	// slowWait, doubled for each such leader that was deposed of late, so that an
	// overloaded machine does not spend its time on elections.
	stoppedWait  = 100 * time.Millisecond
	slowWait     = 400 * time.Millisecond
	maxStrikes   = 5
	strikeMemory = time.Minute
)

// Verdict is what to make of a silence.
type Verdict int

// The verdicts. The last two depose the leader.
const (
	Wait Verdict = iota
	Ping
	Stopped
	Slow
)

// Deposes reports whether the leader is to be given up on.
func (v Verdict) Deposes() bool { return v == Stopped || v == Slow }

// Silence judges a leader that shows no sign of life.
type Silence struct {
	strikes int
	lasted  time.Duration
}

// NewSilence starts to count, for a leader with this many [Strikes].
func NewSilence(strikes int) Silence { return Silence{strikes: strikes} }

// Tick notes one more tick of silence. stopped is asked only when it matters.
func (s *Silence) Tick(stopped func() bool) Verdict {
	s.lasted += Tick
	switch {
	case s.lasted == pingAfter:
		return Ping
	case s.lasted < pingAfter+stoppedWait:
		return Wait
	case stopped():
		return Stopped
	case s.lasted >= pingAfter+slowWait<<s.strikes:
		return Slow
	}
	return Wait
}

// Strikes returns how many of the strikes that are stored with a term still count at its age.
func Strikes(stored int, age time.Duration) int {
	if age > strikeMemory {
		return 0
	}
	return min(max(stored, 0), maxStrikes)
}
