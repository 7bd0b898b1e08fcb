package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/hostd/hostd"
)

// watchedStatus is a line of status --watch.
type watchedStatus struct {
	hostd.Status
	CommitsPerSecond float64 `json:"commitsPerSecond"`
}

// watchStatus looks once a second, and at once when members come or go.
func (a *app) watchStatus(ctx context.Context, db *hostd.DB) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changed := make(chan struct{}, 1)
	go func() {
		for _, err := range db.Presence(ctx) {
			if err != nil { // as off the bus, where the ticks must do
				return
			}
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	}()
	var rate commitRate
	var shown watchedStatus
	for ticks, ticked := time.Tick(time.Second), true; ; {
		status, err := db.Status(ctx)
		if err != nil {
			return cmp.Or(ctx.Err(), err)
		}
		if ticked {
			rate.sample(status.Version, time.Now())
		}
		now := watchedStatus{status, rate.latest()}
		if a.out.tables() {
			width, _ := a.out.size()
			err = a.out.redraw(append([]string{rate.line(width), ""}, a.statusLines(status)...))
		} else if !reflect.DeepEqual(now, shown) {
			err = cmp.Or(a.out.json(now), a.out.flush())
		}
		if shown = now; err != nil {
			return err
		}
		select {
		case <-ticks:
			ticked = true
		case <-changed:
			ticked = false
			time.Sleep(50 * time.Millisecond) // a flood of one-shot commands must not flood the screen
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// commitRate keeps the commits a second of the last minute.
type commitRate struct {
	version int64
	at      time.Time
	samples []float64
}

func (r *commitRate) sample(version int64, now time.Time) {
	const kept = 60
	if !r.at.IsZero() {
		perSecond := float64(version-r.version) / now.Sub(r.at).Seconds()
		r.samples = append(r.samples[max(len(r.samples)-kept+1, 0):], math.Round(10*perSecond)/10)
	}
	r.version, r.at = version, now
}

func (r *commitRate) latest() float64 {
	if len(r.samples) == 0 {
		return 0
	}
	return r.samples[len(r.samples)-1]
}

// line has a sparkline of the newest samples that fit. Only 0 gets the lowest bar.
func (r *commitRate) line(width int) string {
	const labels = 34
	bars := []rune("▁▂▃▄▅▆▇█")
	samples := r.samples[max(len(r.samples)-max(width-labels, 0), 0):]
	peak := slices.Max(append([]float64{0}, samples...))
	spark := make([]rune, len(samples))
	for i, sample := range samples {
		spark[i] = bars[int(math.Ceil(max(sample, 0)/cmp.Or(peak, 1)*float64(len(bars)-1)))]
	}
	return clip(fmt.Sprintf("commits/s %-7.0f %s  peak %.0f", r.latest(), string(spark), peak), width)
}
