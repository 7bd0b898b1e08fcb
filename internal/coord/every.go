package coord

import (
	"context"
	"errors"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wait"
)

// RoleJob is what the holder of a role runs.
type RoleJob = func(ctx context.Context, term int64) error

// Every returns the job that runs another at most once in each period, whoever has held the
// role, until that fails. With once it returns as soon as it has run it, or found it not due.
func Every(m *member.Member, role string, period time.Duration, once bool, job RoleJob) RoleJob {
	return func(ctx context.Context, term int64) error {
		for {
			var left time.Duration
			err := m.Update(ctx, func(tx *adapter.Tx) (err error) { left, err = tx.BeginPeriod(role, period); return err })
			if errors.Is(err, protocol.ErrTimeout) && !once && ctx.Err() == nil {
				continue // stuck writers are no reason to stop for good
			}
			if err == nil && left == 0 {
				err = job(ctx, term)
			}
			if once || err != nil {
				return err
			}
			const longestSleep = time.Minute // timers stand still while the machine sleeps
			if !wait.Sleep(ctx, min(left, longestSleep)) {
				return protocol.AsError(ctx.Err())
			}
		}
	}
}
