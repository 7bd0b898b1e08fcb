package election

import (
	"testing"
	"time"
)

func TestPatienceGrowsOnlyForLeadersThatAreSlow(t *testing.T) {
	for _, c := range []struct {
		name    string
		strikes int
		stopped bool
		want    time.Duration
	}{
		{"stopped", Strikes(0, 0), true, 600 * time.Millisecond},
		{"stopped after many strikes", Strikes(4, 0), true, 600 * time.Millisecond},
		{"slow", Strikes(0, 0), false, 900 * time.Millisecond},
		{"slow after two strikes", Strikes(2, 0), false, 2100 * time.Millisecond},
		{"slow after endless strikes", Strikes(99, 0), false, 13300 * time.Millisecond},
		{"slow, with strikes long ago", Strikes(4, time.Hour), false, 900 * time.Millisecond},
	} {
		silence, pings := NewSilence(c.strikes), 0
		v := Wait
		for ; !v.Deposes(); v = silence.Tick(func() bool { return c.stopped }) {
			if v == Ping {
				pings++
			}
		}
		if silence.lasted != c.want || pings != 1 || (v == Stopped) != c.stopped {
			t.Errorf("%s: verdict %d after %v and %d pings, want %v", c.name, v, silence.lasted, pings, c.want)
		}
	}
}
