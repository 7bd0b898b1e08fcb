// Package upkeep does the writes that nobody waits for: it deletes rows that have
// expired and history that is too old, adds the jobs of schedules, brings indexes up to date after other
// programs' writes, and finishes an index whose builder has gone.
//
// Each is a short transaction that looks again before it writes, so any member may
// do it, and no role is needed. The leader does it at once. Its followers wait a
// moment, and so act only if it is stuck. With nothing due, a member neither writes nor wakes.
package upkeep

import (
	"cmp"
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/wait"
)

const (
	// spacing is the least time between looks that commits cause.
	spacing = 50 * time.Millisecond
	// grace is how long a follower leaves things to its leader, and a member leaves an index to whoever added it.
	grace = time.Second
	// longestSleep bounds the effect of a suspended machine, or of a clock that is set.
	longestSleep = time.Minute
)

var retries = wait.Backoff{First: grace, Max: longestSleep}

// Start has a member do its share until it closes. Unless it is asked to expire
// rows, a read-only one has none, and one that is about to exit takes a single look as it does.
func Start(m *member.Member, mayExpire bool) {
	k := &keeper{member: m}
	switch {
	case m.Candidate() || mayExpire:
		_ = m.Go(k.run) // nobody can have closed it yet
	case !m.ReadOnly():
		_ = m.Go(k.expireAtClose)
	}
}

// Run has a member that is no candidate do a candidate's share after all, until ctx ends.
func Run(ctx context.Context, m *member.Member) { (&keeper{member: m}).run(ctx) }

type keeper struct {
	member *member.Member
	// staleSince and unbuiltSince are when those chores were first seen, or zero.
	staleSince, unbuiltSince time.Time
	building                 atomic.Bool
}

// chores are what the file needs.
type chores struct {
	// due is the next expiry, tick or pruning, in Unix milliseconds.
	due            int64
	stale, unbuilt bool
}

func (k *keeper) chores(ctx context.Context) (c chores, err error) {
	err = k.member.Snapshot(ctx, func(conn *adapter.Conn, _ int64) (err error) {
		if c.due, err = conn.NextExpiry(); err != nil || k.member.ReadOnly() {
			return err
		}
		tick, err := conn.NextTick()
		if err != nil {
			return err
		}
		prune, err := conn.NextPrune()
		if c.due = min(c.due, tick, prune); err != nil {
			return err
		}
		if c.stale, err = conn.NeedsRekey(ctx); err != nil {
			return err
		}
		unbuilt, err := conn.Unbuilt(ctx)
		c.unbuilt = len(unbuilt) > 0
		return err
	})
	return c, err
}

func (k *keeper) run(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; {
		grown, delay := k.member.Log().Grown(), time.Duration(0)
		if k.member.FollowsKeeper() {
			delay = grace
		}
		next, err := k.look(ctx, delay)
		if err != nil {
			k.member.Logger().Debug("upkeep", "error", err)
			wait.Sleep(ctx, retries.Delay(failures))
			failures++
			continue
		}
		failures = 0
		wait.Sleep(ctx, min(next, max(spacing, delay)))
		var due <-chan time.Time
		if next < math.MaxInt64 {
			due = time.After(min(next, longestSleep) - max(spacing, delay))
		}
		select {
		case <-grown:
		case <-due:
		case <-ctx.Done():
		}
	}
}

// look does one step of each chore that has waited for delay, and returns the time until the next.
func (k *keeper) look(ctx context.Context, delay time.Duration) (next time.Duration, err error) {
	c, err := k.chores(ctx)
	if err != nil {
		return 0, err
	}
	untilDue := time.Duration(math.MaxInt64)
	if c.due < math.MaxInt64 {
		untilDue = time.Until(time.UnixMilli(c.due).Add(delay))
	}
	untilRekey, untilBuild := until(&k.staleSince, c.stale, delay), until(&k.unbuiltSince, c.unbuilt, grace)
	if untilBuild <= 0 {
		k.startBuilding()
		untilBuild = grace
	}
	if untilDue <= 0 || untilRekey <= 0 {
		err = k.step(ctx)
	}
	return min(untilDue, untilRekey, untilBuild), err
}

// until notes since when a chore is needed, and returns how much of a delay is left.
func until(since *time.Time, needed bool, delay time.Duration) time.Duration {
	if !needed {
		*since = time.Time{}
		return math.MaxInt64
	}
	if since.IsZero() {
		*since = time.Now()
	}
	return delay - time.Since(*since)
}

// step borrows a member that can write, if the keeper's cannot.
func (k *keeper) step(ctx context.Context) error {
	m := k.member
	if m.ReadOnly() {
		var err error
		if m, err = member.Open(ctx, m.Path(), m.WriterConfig()); err != nil {
			return err
		}
		defer m.Close()
	}
	return m.Update(ctx, func(tx *adapter.Tx) error {
		tx.Rekey()
		if err := tx.DeleteExpired(); err != nil || k.member.ReadOnly() {
			return err
		}
		if err := tx.PruneHistory(ctx); err != nil {
			return err
		}
		return tx.Tick()
	})
}

func (k *keeper) startBuilding() {
	if k.building.Swap(true) {
		return
	}
	_ = k.member.Go(func(ctx context.Context) { // it fails only once the member is closed
		defer k.building.Store(false)
		if err := buildUnlessTaken(ctx, k.member); err != nil {
			k.member.Logger().Debug("building an index", "error", err)
			wait.Sleep(ctx, longestSleep)
		}
	})
}

// expireAtClose keeps rows and history from piling up in a file that only short commands use.
func (k *keeper) expireAtClose(life context.Context) {
	<-life.Done()
	const patience = 100 * time.Millisecond
	ctx, cancel := context.WithTimeout(context.WithoutCancel(life), patience)
	defer cancel()
	next, err := member.Read(ctx, k.member, func(conn *adapter.Conn) (int64, error) {
		expiry, expiryErr := conn.NextExpiry()
		prune, pruneErr := conn.NextPrune()
		return min(expiry, prune), cmp.Or(expiryErr, pruneErr)
	})
	if err == nil && next <= time.Now().UnixMilli() && !k.member.FollowsKeeper() {
		_ = k.step(ctx) // or else the next member does
	}
}
