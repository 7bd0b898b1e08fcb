package term

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
)

// CommitRate keeps the commits a second over its last 60 samples. The zero value is ready.
type CommitRate struct {
	version int64
	at      time.Time
	samples []float64
}

// Sample notes the database's version at a time.
func (r *CommitRate) Sample(version int64, now time.Time) {
	const kept = 60
	if !r.at.IsZero() {
		perSecond := float64(version-r.version) / now.Sub(r.at).Seconds()
		r.samples = append(r.samples[max(len(r.samples)-kept+1, 0):], math.Round(10*perSecond)/10)
	}
	r.version, r.at = version, now
}

// Latest is the rate between the last two samples, or 0.
func (r *CommitRate) Latest() float64 {
	if len(r.samples) == 0 {
		return 0
	}
	return r.samples[len(r.samples)-1]
}

// Line has a sparkline of the newest samples that fit. Only 0 gets the lowest bar.
func (r *CommitRate) Line(width int) string {
	const labels = 34
	bars := []rune("▁▂▃▄▅▆▇█")
	samples := r.samples[max(len(r.samples)-max(width-labels, 0), 0):]
	peak := slices.Max(append([]float64{0}, samples...))
	spark := make([]rune, len(samples))
	for i, sample := range samples {
		spark[i] = bars[int(math.Ceil(max(sample, 0)/cmp.Or(peak, 1)*float64(len(bars)-1)))]
	}
	return Clip(fmt.Sprintf("commits/s %-7.0f %s  peak %.0f", r.Latest(), string(spark), peak), width)
}
