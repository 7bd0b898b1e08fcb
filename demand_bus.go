package hostd

import (
	"context"
	"os"
	"sync"

	"github.com/hostd/hostd/internal/demand"
	"github.com/hostd/hostd/internal/leader"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wire"
	"github.com/hostd/hostd/ipcbus"
)

// asker keeps a collection's owner told of this member's demand, from the first
// lease until Close.
type asker struct {
	db         *DB
	collection string
	changed    chan struct{}

	mu  sync.Mutex // guards set
	set *demand.Set
}

// want adds to the member's demand. hear must not block; its calls do not overlap.
func (db *DB) want(ctx context.Context, collection string, want demand.Want, hear func(demand.Answer)) (release func(), err error) {
	if err := db.needBus(ctx); err != nil {
		return nil, protocol.AsError(err)
	}
	stored, known := db.askers.LoadOrStore(collection, &asker{db: db, collection: collection, changed: make(chan struct{}, 1), set: demand.NewSet()})
	a := stored.(*asker)
	if !known {
		if err := db.spawn(a.talk); err != nil {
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
	wake(a.changed)
}

func (a *asker) talk(ctx context.Context) {
	defer a.db.member.Subscribe(supplyTopic+a.collection, func(sent ipcbus.Message) {
		if reply, err := wire.Decode[demand.Reply](sent.Body); err == nil {
			a.change(func() { a.set.Hear(*reply) })
		}
	})()
	a.db.onEachLink(ctx, func(link leader.Link) {
		a.change(a.set.Resend)
		for {
			select {
			case <-a.changed:
				if a.flush(link) {
					_ = link.Sync(ctx) // so that a silent leader is noticed, and changes gather meanwhile
				}
			case <-link.Ended():
				return
			case <-ctx.Done(): // the owner need not wait to see whether this member comes back
				a.change(a.set.Clear)
				a.flush(link)
				return
			}
		}
	})
}

// flush reports whether there was anything to send.
func (a *asker) flush(link leader.Link) bool {
	a.mu.Lock()
	update, ok := a.set.Flush()
	a.mu.Unlock()
	if !ok {
		return false
	}
	message := ipcbus.Message{Topic: demandTopic + a.collection, Body: wire.Append(nil, &demandMessage{update, os.Getpid()})}
	_ = link.Send(message) // if this fails the link is ending, and the next gets the whole set
	if _, stands := a.db.sources.Load(a.collection); stands {
		message.To = a.db.member.ID // a broadcast passes its sender by
		_ = link.Send(message)
	}
	return true
}
