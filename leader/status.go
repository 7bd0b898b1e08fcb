package leader

import (
	"context"
	"errors"
	"os"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/ipcbus"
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

// Status waits until the member has joined, and describes its group. It starts
// again if the route ends meanwhile, so that all of it is of one term.
func (r *Router) Status(ctx context.Context) (Status, error) {
	for {
		route, err := r.Route(ctx)
		if err != nil {
			return Status{}, err
		}
		stored, current, err := route.verify(ctx)
		if err != nil {
			return Status{}, err
		} else if !current {
			continue
		}
		status := Status{Mode: route.Mode(), WhyDirect: route.whyDirect, Leader: stored}
		if status.Mode == Direct {
			status.Members = []ipcbus.Info{{ID: r.config.ID, Name: r.config.Name, PID: os.Getpid()}}
			if !r.leads(stored) {
				status.Leader = adapter.Term{}
			}
			return status, nil
		}
		if status.Members, err = route.nodes(ctx); !errors.Is(err, ipcbus.ErrClosed) {
			return status, err
		}
	}
}

// leads reports, without the bus, whether a term's winner still holds its lock.
func (r *Router) leads(term adapter.Term) bool {
	if _, err := os.Lstat(r.socketPath(term.Number)); err != nil || term.Member == "" {
		return false
	}
	return r.dir.IsHeld(r.lockName(term.Number))
}
