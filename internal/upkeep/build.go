package upkeep

import (
	"context"
	"errors"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/wait"
	"github.com/hostd/hostd/lockmgr"
)

// buildLock only spares work: members that build one index at once do no harm.
const buildLock = "index"

// Build returns once the indexes of a collection, or of all if that is empty, are ready, whoever builds them.
func Build(ctx context.Context, m *member.Member, collection string) error {
	if index, err := nextUnbuilt(ctx, m, collection); index == nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, wait.DefaultTimeout) // its holder may be stopped
	defer cancel()
	defer context.AfterFunc(m.Life(), cancel)()
	var lock *lockmgr.Lock
	if m.Dir().Use(func() (err error) { lock, err = m.Dir().Locks.Lock(waiting, buildLock, lockmgr.Exclusive); return err }) == nil {
		defer func() { _ = lock.Unlock() }() // closing the file lets go in any case
	}
	return buildAll(ctx, m, collection)
}

func buildUnlessTaken(ctx context.Context, m *member.Member) error {
	var lock *lockmgr.Lock
	err := m.Dir().Use(func() (err error) { lock, err = m.Dir().Locks.TryLock(buildLock, lockmgr.Exclusive); return err })
	if errors.Is(err, lockmgr.ErrHeld) {
		return nil
	} else if err == nil {
		defer func() { _ = lock.Unlock() }()
	}
	return buildAll(ctx, m, "")
}

// buildAll builds those of a collection, or of all if that is empty.
func buildAll(ctx context.Context, m *member.Member, collection string) error {
	for {
		index, err := nextUnbuilt(ctx, m, collection)
		if index == nil {
			return err
		}
		if err := m.BuildIndex(ctx, *index); err != nil {
			return err
		}
	}
}

func nextUnbuilt(ctx context.Context, m *member.Member, collection string) (next *adapter.StoredIndex, err error) {
	err = m.Snapshot(ctx, func(c *adapter.Conn, _ int64) error {
		unbuilt, err := c.Unbuilt(ctx)
		for i := range unbuilt {
			if next == nil && (collection == "" || unbuilt[i].Collection == collection) {
				next = &unbuilt[i]
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return next, nil
}
