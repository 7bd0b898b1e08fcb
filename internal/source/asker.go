package source

import (
	"context"
	"os"
	"sync"

	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/source/demand"
	"github.com/hostd/hostd/internal/wait"
	"github.com/hostd/hostd/internal/wire"
	"github.com/hostd/hostd/ipcbus"
	"github.com/hostd/hostd/leader"
)

// asker keeps a collection's owner told of this member's demand, from the first
// lease until Close.
type asker struct {
	member     *member.Member
	sources    *Sources
	collection string
	changed    wait.Signal

	mu  sync.Mutex // guards set
	set *demand.Set
}

// want adds to the member's demand. hear must not block; its calls do not overlap.
func (s *Sources) want(ctx context.Context, collection string, want demand.Want, hear func(demand.Answer)) (release func(), err error) {
	if _, err := s.member.Bus().BusRoute(ctx); err != nil {
		return nil, protocol.AsError(err)
	}
	stored, known := s.askers.LoadOrStore(collection, &asker{member: s.member, sources: s, collection: collection, changed: wait.NewSignal(), set: demand.NewSet()})
	a := stored.(*asker)
	if !known {
		if err := s.member.Go(a.talk); err != nil {
			return nil, err
		}
	}
	var lease *demand.Lease
	if a.change(func() { lease, err = a.set.Take(want, hear) }); err != nil {
		return nil, err
	}
	return func() { a.change(func() { a.set.Release(lease) }) }, nil
}

func (a *asker) change(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
	a.changed.Notify()
}

func (a *asker) talk(ctx context.Context) {
	defer a.member.Bus().Subscribe(supplyTopic+a.collection, func(sent ipcbus.Message) {
		if reply, err := wire.Decode[demand.Reply](sent.Body); err == nil {
			a.change(func() { a.set.Hear(*reply) })
		}
	})()
	onEachRoute(ctx, a.member, func(route *leader.Route) {
		a.change(a.set.Resend)
		for {
			select {
			case <-a.changed:
				if a.flush(route) {
					_ = route.Sync(ctx) // so that a silent leader is noticed, and changes gather meanwhile
				}
			case <-route.Ended():
				return
			case <-ctx.Done(): // the owner need not wait to see whether this member comes back
				a.change(a.set.Clear)
				a.flush(route)
				return
			}
		}
	})
}

// flush reports whether there was anything to send.
func (a *asker) flush(route *leader.Route) bool {
	a.mu.Lock()
	update, ok := a.set.Flush()
	a.mu.Unlock()
	if !ok {
		return false
	}
	message := ipcbus.Message{Topic: demandTopic + a.collection, Body: wire.Append(nil, &demandMessage{update, os.Getpid()})}
	_ = route.Send(message) // if this fails the route is ending, and the next gets the whole set
	if _, stands := a.sources.registered.Load(a.collection); stands {
		message.To = a.member.ID() // a broadcast passes its sender by
		_ = route.Send(message)
	}
	return true
}
