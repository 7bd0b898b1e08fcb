package hostd

import (
	"cmp"
	"context"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/adapter/outbox"
	"github.com/hostd/hostd/internal/protocol"
)

// Bind is the first step of [DB.Sync] alone: it stores the binding, and connects
// to nothing. Once it has returned, every member's writes to the collections
// enter the outbox, and wait there until some member syncs the scope.
func (db *DB) Bind(ctx context.Context, config SyncConfig) error {
	scope := cmp.Or(config.Scope, DefaultScope)
	if config.Upstream == nil {
		return protocol.Errorf(protocol.Invalid, "the scope %q needs an upstream", scope)
	}
	for _, limit := range []SyncLimit{config.Page, config.Live, config.Outbox} {
		if limit.Count < 0 || limit.Bytes < 0 {
			return protocol.Errorf(protocol.Invalid, "the limits of sync cannot be negative")
		}
	}
	err := protocol.CheckText("scope name", scope, protocol.MaxName)
	for _, collection := range config.Collections {
		err = cmp.Or(err, protocol.CheckCollection(collection))
	}
	if err != nil {
		return err
	}
	return db.member.Update(ctx, func(tx *adapter.Tx) error {
		return outbox.Bind(tx, scope, config.Upstream.String(), config.Collections, config.Outbox)
	})
}
