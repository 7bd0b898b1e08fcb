package cli

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/cli/term"
	"github.com/hostd/hostd/internal/wait"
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
	changed := wait.NewSignal()
	go func() {
		for _, err := range db.Presence(ctx) {
			if err != nil { // as off the bus, where the ticks must do
				return
			}
			changed.Notify()
		}
	}()
	var rate term.CommitRate
	var shown watchedStatus
	for ticks, ticked := time.Tick(time.Second), true; ; {
		status, err := db.Status(ctx)
		if err != nil {
			return cmp.Or(ctx.Err(), err)
		}
		if ticked {
			rate.Sample(status.Version, time.Now())
		}
		now := watchedStatus{status, rate.Latest()}
		if a.out.Tables() {
			width, _ := a.out.Size()
			err = a.out.Redraw(append([]string{rate.Line(width), ""}, a.statusLines(status)...))
		} else if !reflect.DeepEqual(now, shown) {
			err = cmp.Or(a.out.JSON(now), a.out.Flush())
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
