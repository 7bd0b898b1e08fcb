// Package schema runs each migration once, however many members ask for it.
//
// A collection's migration and its new version commit together under the writer
// lock. An application's SQL migrator makes its own transactions, so it runs
// under a lock of its own instead.
package schema

import (
	"context"
	"crypto/rand"
	"iter"
	"strings"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/adapter/outbox"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
)

// Migration streams the ops that bring a collection up from a version.
type Migration = func(ctx context.Context, from int64) iter.Seq2[protocol.Op, error]

// maxChanges bounds the changes that a migration keeps for the log. Past it,
// watchers get a reset: reading the collection afresh costs them no more.
const maxChanges = 32 << 20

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
	if migration != nil && stored <= version && !m.ReadOnly() {
		if stored, err = takeBackStale(ctx, m, collection, stored); err != nil {
			return false, err
		}
	}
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

// takeBackStale undoes an earlier migration of a synced collection that the upstream has rejected, and returns the stored version.
// That is a commit of its own, as the next migration reads what is committed.
func takeBackStale(ctx context.Context, m *member.Member, collection string, stored int64) (int64, error) {
	scope, err := member.Read(ctx, m, func(conn *adapter.Conn) (string, error) {
		scope, _, err := outbox.StaleMigration(conn, collection)
		return scope, err
	})
	if scope == "" || err != nil {
		return stored, err
	}
	if err := m.Update(ctx, func(tx *adapter.Tx) error { return outbox.TakeBackStale(tx, collection) }); err != nil {
		return stored, err
	}
	return Stored(ctx, m, collection)
}

// apply logs all that the migration does as one commit.
func apply(ctx context.Context, m *member.Member, tx *adapter.Tx, collection string, from, to int64, migration Migration) error {
	hasRows, err := tx.HasRows(collection)
	if err == nil && migration == nil && hasRows && to > 1 {
		err = protocol.Coded(protocol.Conflict, protocol.CodeSchema, "%q has rows at schema version %d, and no migration to version %d was given", collection, from, to)
	}
	if err == nil {
		err = tx.BeginMigration(collection, to)
	}
	if err == nil && migration != nil {
		tx.LimitChanges(maxChanges)
		err = applyEach(ctx, m, tx, migration(ctx, from))
	}
	if err != nil {
		return err
	}
	return tx.Log("migration-" + strings.ToLower(rand.Text()))
}

// applyEach makes each op a request of its own, so that together they may exceed the size of one.
func applyEach(ctx context.Context, m *member.Member, tx *adapter.Tx, ops iter.Seq2[protocol.Op, error]) error {
	var failure error
	count := 0
	for op, err := range ops {
		if err != nil {
			return err
		}
		if failure != nil { // only now is it known that the error must say which op it came from
			return protocol.InOp(count-1, count+1, failure)
		}
		count++
		failure = applyOp(ctx, m, tx, op)
	}
	if failure != nil {
		return protocol.InOp(count-1, count, failure)
	}
	return nil
}

func applyOp(ctx context.Context, m *member.Member, tx *adapter.Tx, op protocol.Op) error {
	request, err := m.Request(ctx, []protocol.Op{op}, member.CommitOptions{})
	switch {
	case err != nil:
		return err
	case request.HasSQL():
		return protocol.Errorf(protocol.Invalid, "a migration cannot hold sql")
	case ctx.Err() != nil:
		return ctx.Err()
	}
	_, err = tx.ApplyPart(request)
	return err
}
