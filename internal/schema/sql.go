package schema

import (
	"context"
	"errors"

	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/internal/wait"
	"github.com/hostd/hostd/lockmgr"
)

// MigrateSQL runs migrate while no other member runs its own.
func MigrateSQL(ctx context.Context, m *member.Member, migrate func() error) error {
	const name = "migrate"
	dir := m.Dir()
	waiting, cancel := wait.Bounded(ctx)
	defer cancel()
	var lock *lockmgr.Lock
	err := dir.Use(func() (err error) { lock, err = dir.Locks.Lock(waiting, name, lockmgr.Exclusive); return err })
	if errors.Is(err, context.DeadlineExceeded) {
		for _, pid := range dir.Locks.Holders(name) {
			return protocol.Errorf(protocol.Timeout, "the deadline passed while migrations were run by %s", system.Describe(pid))
		}
	}
	if err != nil {
		return protocol.AsError(err)
	}
	return errors.Join(migrate(), lock.Unlock())
}
