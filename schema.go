package hostd

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/leader"
	"github.com/hostd/hostd/internal/protocol"
)

// ErrSchema is the conflict of a member whose schema version for a collection is not the stored one.
var ErrSchema = sentinel(protocol.Conflict, protocol.CodeSchema, "the collection has another schema version")

// Migration returns the ops that bring a collection up from a schema version,
// which is 0 if it never had one. They may exceed the size of a commit, but
// cannot be SQL. It runs under the writer lock: it can read the database, which
// nobody changes meanwhile, and must not commit.
type Migration func(ctx context.Context, from int64) ([]Op, error)

// Migrate declares the schema version, from 1, at which this member writes the
// collection, and raises the stored one to it. It reports whether this call did.
//
// However many members call it at once, one runs its migration; the ops and the
// new version commit together, and the others wait for that. If the migration
// fails or its process dies, nothing has changed. With a nil migration the
// version is raised only for an empty collection, or from none to 1.
//
// While the stored version is another, Migrate and each of this member's writes
// to the collection are ErrSchema; reads go on. A member that never declares a
// version is not checked.
func (c *Collection[T]) Migrate(ctx context.Context, version int64, migration Migration) (migrated bool, err error) {
	if version < 1 {
		return false, protocol.Errorf(protocol.Invalid, "a schema version is 1 or more, not %d", version)
	}
	stored, err := c.Schema(ctx)
	if err != nil {
		return false, err
	}
	c.db.schemas.versions.Store(c.name, version)
	if stored < version {
		if c.db.member.Stance() == leader.Reading {
			return false, adapter.SchemaMismatch(c.name, version, stored)
		}
		err = c.db.member.Writer.Update(ctx, func(tx *adapter.Tx) (err error) {
			if stored, err = tx.Schema(c.name); err != nil || stored >= version {
				return err
			}
			return c.migrate(ctx, tx, stored, version, migration)
		})
	}
	if err == nil && stored > version {
		err = adapter.SchemaMismatch(c.name, version, stored)
	}
	return err == nil && stored < version, err
}

func (c *Collection[T]) migrate(ctx context.Context, tx *adapter.Tx, from, to int64, migration Migration) error {
	var ops []Op
	hasRows, err := tx.HasRows(c.name)
	switch {
	case err != nil:
	case migration != nil:
		ops, err = migration(ctx, from)
	case hasRows && to > 1:
		err = protocol.Coded(protocol.Conflict, protocol.CodeSchema, "%q has rows at schema version %d, and no migration to version %d was given", c.name, from, to)
	}
	if err == nil {
		err = tx.SetSchema(c.name, to)
	}
	if err != nil {
		return err
	}
	for i := range ops {
		request, err := c.db.request(ctx, ops[i:i+1], nil)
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

// Schema returns the collection's stored schema version, or 0 if it has none.
func (c *Collection[T]) Schema(ctx context.Context) (int64, error) {
	if err := protocol.CheckCollection(c.name); err != nil {
		return 0, err
	}
	return read(ctx, c.db, func(conn *adapter.Conn) (int64, error) { return conn.Schema(c.name) })
}

// IfSchema makes a commit ErrSchema unless each collection that it writes is at
// this schema version, whatever the member has declared.
func IfSchema(version int64) CommitOption { return func(c *commitConfig) { c.ifSchema = &version } }

// declaredSchemas are the versions at which a member writes, by collection.
type declaredSchemas struct{ versions sync.Map }

func (d *declaredSchemas) attach(r *protocol.Request) {
	if r.Schemas != nil {
		return
	}
	for i := range r.Ops {
		if version, ok := d.versions.Load(r.Ops[i].Collection); ok {
			r.RequireSchema(r.Ops[i].Collection, version.(int64))
		}
	}
}
