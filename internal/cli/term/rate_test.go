package term

import (
	"testing"
	"time"
)

func TestTheSparklineScalesToItsPeakAndFitsTheTerminal(t *testing.T) {
	var rate CommitRate
	for second, version := range []int64{1000, 1000, 1001, 1351, 2051, 2051} {
		rate.Sample(version, time.Unix(int64(1+second), 0))
	}
	for width, want := range map[int]string{80: "commits/s 0       ▁▂▅█▁  peak 700", 36: "commits/s 0       █▁  peak 700", 10: "commits/s…"} {
		if got := rate.Line(width); got != want {
			t.Errorf("in %d columns got %q, want %q", width, got, want)
		}
	}
}
