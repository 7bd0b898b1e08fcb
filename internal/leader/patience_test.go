package leader

import (
	"testing"
	"time"

	"github.com/hostd/hostd/internal/adapter"
)

func TestPatienceGrowsOnlyForLeadersThatAreSlow(t *testing.T) {
	now := time.Now()
	for _, c := range []struct {
		name    string
		term    adapter.Term
		stopped bool
		want    time.Duration
	}{
		{"stopped", adapter.Term{Won: now}, true, 600 * time.Millisecond},
		{"stopped after many strikes", adapter.Term{Won: now, Strikes: 4}, true, 600 * time.Millisecond},
		{"slow", adapter.Term{Won: now}, false, 900 * time.Millisecond},
		{"slow after two strikes", adapter.Term{Won: now, Strikes: 2}, false, 2100 * time.Millisecond},
		{"slow after endless strikes", adapter.Term{Won: now, Strikes: 99}, false, 13300 * time.Millisecond},
		{"slow, with strikes long ago", adapter.Term{Won: now.Add(-time.Hour), Strikes: 4}, false, 900 * time.Millisecond},
	} {
		quiet, pings := silence{strikes: strikes(c.term, now)}, 0
		v := keepWaiting
		for ; v < foundStopped; v = quiet.tick(func() bool { return c.stopped }) {
			if v == pingNow {
				pings++
			}
		}
		if quiet.lasted != c.want || pings != 1 || (v == foundStopped) != c.stopped {
			t.Errorf("%s: verdict %d after %v and %d pings, want %v", c.name, v, quiet.lasted, pings, c.want)
		}
	}
}
