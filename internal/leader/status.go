package leader

import (
	"context"
	"errors"
	"os"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/ipcbus"
	"github.com/hostd/hostd/lockmgr"
)

// Status is what a member knows of the others.
type Status struct {
	Mode Mode
	// WhyDirect is set in that mode.
	WhyDirect error
	// Leader has no Member if nobody leads.
	Leader adapter.Term
	// Members are those on the bus or, for a direct member, itself.
	Members []ipcbus.Info
}

// Status waits until the member has joined, and describes its group.
func (m *Member) Status(ctx context.Context) (Status, error) {
	for {
		link, err := m.Link(ctx)
		if err != nil {
			return Status{}, err
		}
		stored, err := m.survey(ctx)
		if err != nil {
			return Status{}, err
		}
		if m.outdated(link.route, stored, nil, false) {
			link.route.end()
			continue
		}
		status := Status{Mode: link.Mode(), WhyDirect: link.route.whyDirect, Leader: stored}
		if status.Mode == Direct {
			status.Members = []ipcbus.Info{{ID: m.ID, Name: m.config.Name, PID: os.Getpid()}}
			if !m.leads(stored) {
				status.Leader = adapter.Term{}
			}
			return status, nil
		}
		if status.Members, err = link.Nodes(ctx); !errors.Is(err, ipcbus.ErrClosed) {
			return status, err
		}
	}
}

// leads reports, without the bus, whether a term's winner still holds its lock.
func (m *Member) leads(term adapter.Term) bool {
	if _, err := os.Lstat(m.socketPath(term.Number)); err != nil || term.Member == "" {
		return false
	}
	lock, err := m.Dir.Locks.TryLock(m.lockName(term.Number), lockmgr.Shared)
	if err == nil {
		_ = lock.Unlock()
	}
	return errors.Is(err, lockmgr.ErrHeld)
}
