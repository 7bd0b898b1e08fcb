package library

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

func TestTryLeadsOnlyIfTheRoleIsFree(t *testing.T) {
	eachMode(t, func(t *testing.T, g *hostdtest.Group, db *hostd.DB) {
		runs := 0
		try := func() error {
			return db.LeadWith(t.Context(), "poll", hostd.LeadOptions{Try: true}, func(context.Context, int64) error { runs++; return nil })
		}
		for _, holder := range []*hostd.DB{g.Open(), db} {
			won, withdraw := offer(t, holder, "poll")
			receive(t, won)
			wantError(t, try(), hostd.ErrLocked)
			_ = withdraw() // it reports that it was withdrawn
			check(t, try())
		}
		wantJSON(t, runs, "2")
	})
}

func TestEveryRunsOnceInAPeriodWhoeverHoldsTheRole(t *testing.T) {
	eachMode(t, func(t *testing.T, g *hostdtest.Group, db *hostd.DB) {
		runs := 0
		for _, member := range []*hostd.DB{db, g.Open(), db} {
			check(t, member.LeadWith(t.Context(), "poll", hostd.LeadOptions{Try: true, Every: time.Hour}, func(context.Context, int64) error { runs++; return nil }))
		}
		wantJSON(t, runs, "1")
	})
}

func TestEveryGoesOnUntilItsJobFails(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		const period = 20 * time.Millisecond
		var began []int64
		enough := errors.New("enough")
		wantError(t, db.LeadWith(t.Context(), "poll", hostd.LeadOptions{Every: period}, func(ctx context.Context, _ int64) error {
			var at int64
			err := db.SQL().QueryRowContext(ctx, `SELECT began FROM hostd_periods`).Scan(&at)
			if began = append(began, at); len(began) == 3 {
				return enough
			}
			return err
		}), enough)
		if min(began[1]-began[0], began[2]-began[1]) < period.Milliseconds() {
			t.Errorf("the periods began at %v", began)
		}
		wantError(t, db.LeadWith(t.Context(), "poll", hostd.LeadOptions{Every: -period}, nil), hostd.ErrInvalid, "period")
	})
}
