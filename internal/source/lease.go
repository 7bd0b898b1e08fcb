package source

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/query"
	"github.com/hostd/hostd/internal/source/demand"
	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/internal/wait"
)

// Lease is a member's standing demand for some rows.
type Lease struct {
	release func()
	failed  chan error
}

// Release ends the lease. Calling it again does nothing.
func (l *Lease) Release() { l.release() }

// Failed receives the error of a later load.
func (l *Lease) Failed() <-chan error { return l.failed }

// Demand returns once the rows that q needs are loaded.
func (s *Sources) Demand(ctx context.Context, collection string, q query.Query) (*Lease, error) {
	want, err := subsetWant(q)
	if err != nil {
		return nil, err
	}
	return s.lease(ctx, collection, want)
}

// DemandRow is Demand for one row.
func (s *Sources) DemandRow(ctx context.Context, collection, key string) (*Lease, error) {
	want, err := newWant(demand.Row, key, Subset{Key: key})
	if err = cmp.Or(protocol.CheckCollection(collection), protocol.CheckKey(key), err); err != nil {
		return nil, err
	}
	return s.lease(ctx, collection, want)
}

// KeepLoaded is Demand without the wait. It passes fail, which must not block,
// the error of each load.
func (s *Sources) KeepLoaded(ctx context.Context, collection string, q query.Query, fail func(error)) (release func(), err error) {
	want, err := subsetWant(q)
	if err != nil {
		return nil, err
	}
	return s.want(ctx, collection, want, func(answer demand.Answer) {
		if answer.Err != nil {
			fail(answer.Err)
		}
	})
}

func (s *Sources) lease(ctx context.Context, collection string, want demand.Want) (*Lease, error) {
	ctx, cancel := wait.Bounded(ctx)
	defer cancel()
	lease, first, answered := &Lease{failed: make(chan error, 1)}, make(chan error, 1), false
	var err error
	lease.release, err = s.want(ctx, collection, want, func(answer demand.Answer) {
		if !answered {
			answered = true
			first <- errorOf(answer)
		} else if answer.Err != nil && len(lease.failed) == 0 {
			lease.failed <- answer.Err
		}
	})
	if err != nil {
		return nil, err
	}
	select {
	case err = <-first:
	case <-s.member.Life().Done():
		err = protocol.Closed()
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err == nil {
		return lease, nil
	}
	if lease.Release(); errors.Is(err, context.DeadlineExceeded) {
		return nil, s.explainDemand(context.WithoutCancel(ctx), collection)
	}
	return nil, protocol.AsError(err)
}

func errorOf(answer demand.Answer) error {
	if answer.Err == nil {
		return nil
	}
	return answer.Err
}

// explainDemand is the timeout of a wait for a collection's source.
func (s *Sources) explainDemand(ctx context.Context, collection string) error {
	ctx, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
	defer cancel()
	why := "no member runs its source"
	roles, _ := s.member.Roles(ctx) // without them, the plain reason has to do
	if role := member.FindRole(roles, member.SourceRole, collection); role != nil {
		why = "its owner is " + system.Describe(role.PID).String()
		status := s.askOwner(ctx, role)
		if status.LastError != "" {
			why += ", whose source is restarting after: " + status.LastError
		} else if status.State == "starting" {
			why += ", whose source has not said that it is ready"
		}
	}
	return protocol.Errorf(protocol.Timeout, "the deadline passed before the demand on %q was met: %s", collection, why)
}
