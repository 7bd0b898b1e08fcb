// Package schema runs each migration once, however many members ask for it.
//
// A collection's migration and its new version commit together under the writer
// lock. An application's SQL migrator makes its own transactions, so it runs
// under a lock of its own instead.
package schema

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
)

// Migration returns the ops that bring a collection up from a version.
type Migration = func(ctx context.Context, from int64) ([]protocol.Op, error)

// Stored returns a collection's schema version, or 0 if it has none.
func Stored(ctx context.Context, m *member.Member, collection string) (int64, error) {
	if err := protocol.CheckCollection(collection); err != nil {
		return 0, err
	}
	return member.Read(ctx, m, func(conn *adapter.Conn) (int64, error) { return conn.Schema(collection) })
}

// Migrate declares the member's version of a collection, and reports whether it
// raised the stored one to that. The first look takes no lock, as nearly every
// call finds the work done.
func Migrate(ctx context.Context, m *member.Member, collection string, version int64, migration Migration) (migrated bool, err error) {
	if version < 1 {
		return false, protocol.Errorf(protocol.Invalid, "a schema version is 1 or more, not %d", version)
	}
	stored, err := Stored(ctx, m, collection)
	if err != nil {
		return false, err
	}
	m.DeclareSchema(collection, version)
	if stored < version {
		if m.ReadOnly() {
			return false, adapter.SchemaMismatch(collection, version, stored)
		}
		err = m.Update(ctx, func(tx *adapter.Tx) (err error) {
			if stored, err = tx.Schema(collection); err != nil || stored >= version {
				return err
			}
			return apply(ctx, m, tx, collection, stored, version, migration)
		})
	}
	if err == nil && stored > version {
		err = adapter.SchemaMismatch(collection, version, stored)
	}
	return err == nil && stored < version, err
}

// apply makes each op a request of its own, so that together they may exceed
// the size of one, and logs them as one commit.
func apply(ctx context.Context, m *member.Member, tx *adapter.Tx, collection string, from, to int64, migration Migration) error {
	var ops []protocol.Op
	hasRows, err := tx.HasRows(collection)
	switch {
	case err != nil:
	case migration != nil:
		ops, err = migration(ctx, from)
	case hasRows && to > 1:
		err = protocol.Coded(protocol.Conflict, protocol.CodeSchema, "%q has rows at schema version %d, and no migration to version %d was given", collection, from, to)
	}
	if err == nil {
		err = tx.SetSchema(collection, to)
	}
	if err != nil {
		return err
	}
	for i := range ops {
		request, err := m.Request(ctx, ops[i:i+1], member.CommitOptions{})
		switch {
		case err != nil:
		case request.HasSQL():
			err = protocol.Errorf(protocol.Invalid, "a migration cannot hold sql")
		case ctx.Err() != nil:
			err = ctx.Err()
		default:
			err = tx.ApplyPart(request)
		}
		if err != nil {
			return protocol.InOp(i, len(ops), err)
		}
	}
	return tx.Log("migration-" + strings.ToLower(rand.Text()))
}
