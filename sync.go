package hostd

import (
	"cmp"
	"context"
	"time"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/adapter/outbox"
	"github.com/hostd/hostd/internal/leader"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/replica"
	"github.com/hostd/hostd/internal/wait"
)

// DefaultScope is the scope that an empty SyncConfig.Scope stands for.
const DefaultScope = "default"

// Upstream is the shared authority of synced scopes. Package adapter/postgres
// makes one; other programs cannot implement it.
type Upstream = protocol.Upstream

// SyncLimit bounds a number of transactions and their size. Its fields are Count
// and Bytes; one that is zero takes its default.
type SyncLimit = protocol.Limit

// SyncConfig says what to sync, and with what.
type SyncConfig struct {
	// Scope names the group of collections, alike on all machines.
	Scope    string
	Upstream Upstream
	// Collections are added to those that the scope has already.
	Collections []string
	// Page bounds each step of a replay, and each submit. The default is 256
	// transactions or 32 MiB.
	Page SyncLimit
	// Live bounds the backlog that a live scope takes in at once; past it, the
	// scope is syncing until it has caught up. The default is 512 or 8 MiB.
	Live SyncLimit
	// Outbox bounds the unconfirmed transactions, for all members, and is stored.
	// A new scope's default is 100,000 or 256 MiB.
	Outbox SyncLimit
}

func (c *SyncConfig) check() error {
	c.Scope = cmp.Or(c.Scope, DefaultScope)
	if c.Upstream == nil {
		return protocol.Errorf(protocol.Invalid, "the scope %q needs an upstream", c.Scope)
	}
	for _, limit := range []SyncLimit{c.Page, c.Live, c.Outbox} {
		if limit.Count < 0 || limit.Bytes < 0 {
			return protocol.Errorf(protocol.Invalid, "the limits of sync cannot be negative")
		}
	}
	err := protocol.CheckText("scope name", c.Scope, protocol.MaxName)
	for _, collection := range c.Collections {
		err = cmp.Or(err, protocol.CheckCollection(collection))
	}
	return err
}

func (c *SyncConfig) limits() replica.Limits {
	return replica.Limits{
		Page: SyncLimit{Count: cmp.Or(c.Page.Count, 256), Bytes: cmp.Or(c.Page.Bytes, 32<<20)},
		Live: SyncLimit{Count: cmp.Or(c.Live.Count, 512), Bytes: cmp.Or(c.Live.Bytes, 8<<20)},
	}
}

// WithSync binds a scope as the database opens, and runs [DB.Sync] for it until
// Close. If sync stops, the scope's status says why. Give it once for each scope.
func WithSync(config SyncConfig) Option {
	return func(c *openConfig) { c.syncs = append(c.syncs, config) }
}

func (db *DB) startSyncs(ctx context.Context, configs []SyncConfig) error {
	for _, config := range configs {
		if err := db.bind(ctx, &config); err != nil {
			return err
		}
		if err := db.spawn(func(life context.Context) {
			if err := db.runSync(life, config); life.Err() == nil {
				db.logger.Error("sync has stopped", "scope", config.Scope, "error", err)
			}
		}); err != nil {
			return err
		}
	}
	return nil
}

// Sync binds collections to a scope, and keeps them in step with the upstream
// whenever this member is the one chosen to. It returns when ctx ends, or when
// trying again cannot help; being offline is no error.
//
// The binding is stored. From then on every member's writes to those collections
// enter the outbox, even while nobody syncs, as do the rows already in them.
func (db *DB) Sync(ctx context.Context, config SyncConfig) error {
	if err := db.bind(ctx, &config); err != nil {
		return err
	}
	return db.runSync(ctx, config)
}

// SyncOnce is Sync until the scope has caught up and has nothing left to send,
// and then returns its status; blocked transactions may remain. Without a
// deadline, it gives up after 30 s out of reach of the upstream.
func (db *DB) SyncOnce(ctx context.Context, config SyncConfig) (SyncStatus, error) {
	if err := db.bind(ctx, &config); err != nil {
		return SyncStatus{}, err
	}
	asked, err := db.askToSync(ctx, config.Scope)
	if err != nil {
		return SyncStatus{}, err
	}
	_, bounded := ctx.Deadline()
	running, stop := context.WithCancelCause(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		stop(db.runSync(running, config))
	}()
	reached := time.Now()
	scope, err := db.awaitScope(running, config.Scope, func(s protocol.Scope) (bool, error) {
		if bounded || s.State != SyncConnecting && s.State != SyncReconnecting && s.State != SyncClosed {
			reached = time.Now()
		} else if time.Since(reached) > wait.DefaultTimeout {
			return false, context.DeadlineExceeded
		}
		return s.Answered >= asked, nil
	})
	if err != nil && ctx.Err() == nil && running.Err() != nil {
		err = context.Cause(running)
	}
	stop(nil)
	<-ended
	return scope.SyncStatus, cmp.Or(err, unsendable(scope))
}

func (db *DB) bind(ctx context.Context, c *SyncConfig) error {
	if err := c.check(); err != nil {
		return err
	}
	return db.updateSync(ctx, func(tx *adapter.Tx) error {
		return outbox.Bind(tx, c.Scope, c.Upstream.String(), c.Collections, c.Outbox)
	})
}

// Unbind makes a scope's collections local again, with the rows that they show.
// It forgets the upstream and the outbox, and ends the scope's sync.
func (db *DB) Unbind(ctx context.Context, scope string) error {
	return db.updateSync(ctx, func(tx *adapter.Tx) error {
		s, err := outbox.OnScope(tx, scope)
		if err != nil {
			return err
		}
		return s.Unbind()
	})
}

func (db *DB) updateSync(ctx context.Context, change func(*adapter.Tx) error) error {
	if db.member.Stance() == leader.Reading {
		return protocol.Errorf(protocol.Invalid, "the database was opened read-only")
	}
	err := db.member.Writer.Update(ctx, change)
	if err == nil {
		db.announceSync()
	}
	return err
}

const syncRolePrefix = "sync:"

// runSync stands for the scope's role, again whenever it loses it.
func (db *DB) runSync(ctx context.Context, config SyncConfig) error {
	defer db.announceSync()
	role := syncRolePrefix + config.Scope
	return protocol.Typed(db.hold(ctx, role, func(ctx context.Context, term int64) error {
		changed, stop := db.syncNews()
		defer stop()
		engine := replica.Engine{
			Upstream: config.Upstream, Limits: config.limits(), Changed: changed, Log: db.logger,
			Store: &replica.Store{Name: config.Scope, File: db.member.File, Writer: db.member.Writer, Term: term, Announce: db.announceSync},
		}
		return engine.Run(ctx)
	}))
}
