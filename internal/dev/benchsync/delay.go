package main

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/wait"
)

// delay is the time from when a commit is due on one machine until a watcher on another hears of it.
// There is a sample for each commit and each other machine of its scope.
type delay struct {
	median, p99 time.Duration
	samples     int
}

// delay has each machine commit at random moments, rate times a second on average.
// It counts from those moments, so a machine that falls behind does not hide that.
func (f *fleet) delay(ctx context.Context, rate float64, length time.Duration) (delay, error) {
	ctx, cancel := context.WithTimeout(ctx, length+patience)
	defer cancel()
	commits := int(math.Ceil(rate * length.Seconds()))
	length = time.Duration(float64(commits) / rate * float64(time.Second)) // so that rounding does not raise the rate
	inScope := map[string]int{}
	for _, m := range f.machines {
		inScope[m.scope]++
	}
	heard := make([][]time.Duration, len(f.machines))
	start := time.Now()
	err := f.each(ctx, func(ctx context.Context, m *machine) (err error) {
		ctx, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		written := make(chan struct{})
		go func() {
			defer close(written)
			if err := m.writeAtRandom(ctx, commits, start, length); err != nil {
				stop(err)
			}
		}()
		if heard[m.id], err = m.listen(ctx, commits*(inScope[m.scope]-1)); err != nil {
			stop(err)
		}
		<-written
		return context.Cause(ctx)
	})
	if err != nil {
		return delay{}, err
	}
	all := slices.Concat(heard...)
	slices.Sort(all)
	return delay{all[len(all)/2], all[len(all)*99/100], len(all)}, f.settle(ctx)
}

func (m *machine) writeAtRandom(ctx context.Context, commits int, start time.Time, length time.Duration) error {
	moments := make([]time.Duration, commits)
	for i := range moments {
		moments[i] = rand.N(length)
	}
	slices.Sort(moments)
	for _, moment := range moments {
		due := start.Add(moment)
		if !wait.Sleep(ctx, time.Until(due)) {
			return ctx.Err()
		}
		if err := m.write(ctx, 1, due); err != nil {
			return err
		}
	}
	return nil
}

// listen returns the delays of the first count rows that other machines have written.
func (m *machine) listen(ctx context.Context, count int) (delays []time.Duration, _ error) {
	for commit, err := range m.db.Watch(ctx, hostd.Since(0), hostd.InCollection(collection)) {
		if err != nil {
			return nil, err
		} else if commit.Reset {
			return nil, errors.New("its watcher got a reset, and has missed rows")
		}
		now := time.Since(epoch)
		for _, change := range commit.Changes {
			var row note
			if err := json.Unmarshal(change.Value, &row); err != nil {
				return nil, err
			}
			if row.Machine != m.id {
				delays = append(delays, now-row.Made)
			}
		}
		if len(delays) >= count {
			break
		}
	}
	return delays, nil
}
