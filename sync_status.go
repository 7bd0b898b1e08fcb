package hostd

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/adapter/outbox"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/internal/wait"
	"github.com/hostd/hostd/ipcbus"
)

// SyncStatus is how one scope stands; every member reads the same. Its fields are:
//
//	Scope, Collections, Upstream  the binding; Upstream has no password
//	State                         one of the states below
//	Cursor, Head                  how far the upstream's log is applied, and how far it is known to reach
//	Writable                      whether the upstream takes writes
//	Complete                      whether the scope has been loaded whole, with nothing kept aside
//	Pending, Blocked              transactions in the outbox
//	KeptAside                     rows of the upstream that are not shown
//	Loaded, Total                 rows so far and in all, during a snapshot
//	LastError                     the last trouble, until the scope is in step again
//	LastSent, LastReceived        zero until it has happened
type SyncStatus = protocol.SyncStatus

// SyncState is the type of SyncStatus.State.
type SyncState = protocol.SyncState

// The states of a scope.
const (
	SyncConnecting   = protocol.SyncConnecting
	SyncSyncing      = protocol.SyncSyncing      // catching up
	SyncLive         = protocol.SyncLive         // caught up and checked
	SyncReconnecting = protocol.SyncReconnecting // the upstream is out of reach
	SyncResyncing    = protocol.SyncResyncing    // loading a new snapshot
	SyncUnsupported  = protocol.SyncUnsupported  // stopped by the upstream's schema
	SyncFailed       = protocol.SyncFailed       // stopped by LastError
	SyncClosed       = protocol.SyncClosed       // nobody syncs the scope
)

// scopes returns the stored scopes. What an owner reported last is not believed once it has gone or is stopped.
func (db *DB) scopes(ctx context.Context) ([]protocol.Scope, error) {
	scopes, err := read(ctx, db, func(c *adapter.Conn) ([]protocol.Scope, error) { return outbox.Scopes(ctx, c) })
	if len(scopes) == 0 || err != nil {
		return nil, err
	}
	holders, err := db.member.Holders(ctx)
	for i := range scopes {
		s := &scopes[i]
		held := slices.IndexFunc(holders, func(term adapter.Term) bool {
			return term.Role == syncRolePrefix+s.Scope && !system.Describe(term.PID).Stopped
		})
		switch {
		case held >= 0 && (holders[held].Number != s.Term || s.State == SyncClosed):
			s.State, s.Loaded, s.Total = SyncConnecting, 0, 0
		case held < 0 && !stopped(s.State):
			s.State, s.Loaded, s.Total = SyncClosed, 0, 0
		}
	}
	return scopes, err
}

func stopped(state SyncState) bool { return state == SyncFailed || state == SyncUnsupported }

// SyncStatus returns the status of each synced scope, by name.
func (db *DB) SyncStatus(ctx context.Context) ([]SyncStatus, error) {
	scopes, err := db.scopes(ctx)
	all := make([]SyncStatus, len(scopes))
	for i := range scopes {
		all[i] = scopes[i].SyncStatus
	}
	return all, err
}

// WatchSync streams the status of each scope, and then again whenever it has
// changed, until ctx ends or the DB is closed. A slow loop sees only the latest.
func (db *DB) WatchSync(ctx context.Context) iter.Seq2[SyncStatus, error] {
	return func(yield func(SyncStatus, error) bool) {
		seen := map[string]SyncStatus{}
		err := db.awaitSync(ctx, func() (bool, error) {
			all, err := db.SyncStatus(ctx)
			now := make(map[string]SyncStatus, len(all))
			for _, status := range all {
				now[status.Scope] = status
			}
			for name, last := range seen {
				if _, bound := now[name]; !bound && err == nil {
					all = append(all, SyncStatus{Scope: name, Collections: []string{}, Upstream: last.Upstream, State: SyncClosed})
				}
			}
			for _, status := range all {
				if !reflect.DeepEqual(status, seen[status.Scope]) && !yield(status, nil) {
					return true, nil
				}
			}
			seen = now
			return false, err
		})
		if err != nil {
			yield(SyncStatus{}, err)
		}
	}
}

// WaitLive waits until a scope is live, whichever member syncs it.
func (db *DB) WaitLive(ctx context.Context, scope string) error {
	ctx, cancel := wait.Bounded(ctx)
	defer cancel()
	_, err := db.awaitScope(ctx, scope, func(s protocol.Scope) (bool, error) { return s.State == SyncLive, whyStopped(s) })
	return err
}

// SyncNow has the member that syncs a scope reconnect if it must, catch up,
// check its rows against the upstream's hash and send the outbox, and waits for that.
func (db *DB) SyncNow(ctx context.Context, scope string) error {
	ctx, cancel := wait.Bounded(ctx)
	defer cancel()
	asked, err := db.askToSync(ctx, scope)
	if err != nil {
		return err
	}
	s, err := db.awaitScope(ctx, scope, func(s protocol.Scope) (bool, error) { return s.Answered >= asked, whyStopped(s) })
	if err != nil {
		return err
	}
	return unsendable(s)
}

func (db *DB) askToSync(ctx context.Context, scope string) (asked int64, err error) {
	err = db.updateSync(ctx, func(tx *adapter.Tx) error {
		s, err := outbox.OnScope(tx, scope)
		if err == nil {
			asked, err = s.Ask()
		}
		return err
	})
	return asked, err
}

func whyStopped(s protocol.Scope) error {
	if stopped(s.State) && s.LastError != nil {
		return s.LastError
	}
	return nil
}

func unsendable(s protocol.Scope) error {
	if s.Writable || s.Pending == 0 {
		return nil
	}
	return protocol.Coded(protocol.Failed, protocol.CodeReadOnly,
		"the scope %q has caught up, but the upstream does not let this role write: %d pending in the outbox", s.Scope, s.Pending)
}

// awaitScope returns the scope once done says so. A timeout says how the scope stood.
func (db *DB) awaitScope(ctx context.Context, name string, done func(protocol.Scope) (bool, error)) (last protocol.Scope, err error) {
	err = db.awaitSync(ctx, func() (bool, error) {
		scopes, err := db.scopes(ctx)
		if err != nil {
			return false, err
		}
		for _, s := range scopes {
			if s.Scope == name {
				last = s
				return done(s)
			}
		}
		return false, outbox.NoScope(name)
	})
	if errors.Is(err, context.DeadlineExceeded) && last.State != "" {
		stood := string(last.State)
		if last.State == SyncClosed {
			stood = "not being synced by any member"
		} else if last.LastError != nil {
			stood = fmt.Sprintf("%s (%s)", stood, last.LastError)
		}
		err = protocol.Errorf(protocol.Timeout, "the deadline passed while the scope %q was %s", name, stood)
	}
	return last, err
}

// awaitSync asks done at once, and after anything that may have changed a scope's status.
func (db *DB) awaitSync(ctx context.Context, done func() (bool, error)) error {
	changed, stop := db.syncNews()
	defer stop()
	for {
		if done, err := done(); done || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return protocol.AsError(ctx.Err())
		case <-db.life.Done():
			return protocol.Closed()
		}
	}
}

// topicSync carries empty hints that a scope's status has changed with no commit.
const topicSync = "sync"

// syncListeners are the channels of syncNews. The bus does not return a
// member's messages to it.
type syncListeners struct{ sync.Map }

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (db *DB) announceSync() {
	db.syncListeners.Range(func(c, _ any) bool {
		nudge(c.(chan struct{}))
		return true
	})
	db.member.Hint(topicSync)
}

// syncNews returns a channel that receives after each commit and each hint. A
// poll stands in for hints that are lost, and for owners that die without one.
func (db *DB) syncNews() (changed <-chan struct{}, stop func()) {
	const poll = time.Second
	news := make(chan struct{}, 1)
	db.syncListeners.Store(news, nil)
	unsubscribe := db.member.Subscribe(topicSync, func(ipcbus.Message) { nudge(news) })
	ctx, cancel := context.WithCancel(db.life)
	version, _ := db.Version(ctx) // from 0, the tail only has more to read
	tail := db.member.Tail(version)
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			quiet, cancel := context.WithTimeout(ctx, poll)
			if _, err := tail.Next(quiet); err != nil {
				<-quiet.Done()
			}
			cancel()
			nudge(news)
		}
	})
	return news, func() {
		cancel()
		running.Wait()
		tail.Close()
		unsubscribe()
		db.syncListeners.Delete(news)
	}
}
