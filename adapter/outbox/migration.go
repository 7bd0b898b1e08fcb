package outbox

import (
	"cmp"
	"context"
	"database/sql/driver"
	"slices"
	"strconv"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
)

// This file is how a migration gets into the outbox.

func (c *capture) beginMigration(op *protocol.Op) error {
	info, err := c.tx.Collection(op.Collection)
	if info.Scope == "" || err != nil {
		return err
	}
	s, err := OnScope(c.tx, info.Scope)
	if err == nil {
		err = s.checkMigratable(op.Collection)
	}
	if err != nil {
		return err
	}
	to, err := strconv.ParseInt(string(op.Value), 10, 64)
	c.migration = &schemaChange{collection: op.Collection, seq: c.tx.NextVersion(), old: info.Schema, from: info.Schema, to: to}
	return err
}

// checkMigratable refuses a migration that would miss rows, or be given some of an older version than it expects.
func (s *ScopeTx) checkMigratable(collection string) error {
	refusal := func(why string) error {
		return protocol.Coded(protocol.Conflict, protocol.CodeSchema, "%q cannot be migrated yet, as %s", collection, why)
	}
	if aside, err := s.tx.QueryRow(`SELECT 1 FROM hostd_confirmed WHERE scope = ? AND aside = ? AND collection = ?`, s.name, asideUnique, collection); err != nil {
		return err
	} else if aside != nil {
		return refusal("a unique index keeps some of its rows aside: see `hostd outbox aside`, and change them or drop the index")
	}
	version, err := s.confirmedSchema(collection)
	if err != nil || version <= 1 {
		return err
	}
	seqs, err := ints(s.tx, `SELECT DISTINCT seq FROM hostd_outbox_rows WHERE collection = ?`, collection)
	if err != nil {
		return err
	}
	return s.eachItem(seqs, func(e *item) error {
		written, err := s.schemaOf(e, collection)
		if err == nil && written < version && !e.Ops[0].AnySchema {
			return refusal("the outbox has writes to it of an older schema version: sync, and then discard or force them")
		}
		return err
	})
}

// logMigration makes the commit's item a migration. A first version needs none if there is nothing to migrate: it is only declared.
func (c *capture) logMigration(m schemaChange) error {
	info, err := c.tx.Collection(m.collection)
	if err != nil {
		return err
	} else if c.scope != "" && c.scope != info.Scope {
		return protocol.Errorf(protocol.Invalid, "a migration of %q, in the scope %q, cannot write to the scope %q", m.collection, info.Scope, c.scope)
	}
	s, err := OnScope(c.tx, info.Scope)
	if err != nil {
		return err
	}
	if hasRows, err := c.tx.HasRows(m.collection); err != nil {
		return err
	} else if m.old == 0 && len(c.writes) == 0 && (m.to == 1 || !hasRows) {
		return s.noteUnchecked(m.collection)
	}
	m.base, c.scope, c.writes = s.Stored.Cursor, info.Scope, slices.Insert(c.writes, 0, schemaWrite(protocol.OpSchema, m.collection, m.to))
	return s.noteChange(m)
}

// guardFollower marks a commit that follows a migration in the outbox. A process of the first release
// cannot send that migration, and without the mark it would send this commit all the same.
func (c *capture) guardFollower() error {
	for i := range c.writes {
		collection := c.writes[i].Collection
		if i > 0 && collection == c.writes[i-1].Collection {
			continue
		}
		info, err := c.tx.Collection(collection)
		if err != nil {
			return err
		} else if info.Schema == 0 {
			continue
		}
		if has, err := c.tx.HasTable(notesTable); !has {
			return err
		}
		if pending, err := c.tx.QueryRow(`SELECT 1 FROM hostd_scopes s JOIN hostd_outbox_schemas m USING(binding) CROSS JOIN hostd_outbox USING(seq)
			WHERE s.name = ? AND collection = ? AND "to" > 0`, c.scope, collection); err != nil {
			return err
		} else if pending != nil {
			c.writes = slices.Insert(c.writes, 0, schemaWrite(protocol.OpAfterSchema, collection, info.Schema))
			return nil
		}
	}
	return nil
}

// adoptMigrations makes a migration of each that the first release has left in the outbox, where only its id tells what it is.
// It comes before anything of the upstream's is applied, so that the migration is still known to fit the cursor.
func (s *ScopeTx) adoptMigrations(head protocol.Head) error {
	for _, collection := range s.Stored.Collections {
		info, err := s.tx.Collection(collection)
		if err != nil {
			return err
		}
		upstream := head.Schemas[collection].Version
		if !head.HasSchemas || info.Schema <= upstream {
			continue
		}
		if pending, err := s.migrations(collection); err != nil {
			return err
		} else if len(pending) == 0 {
			if err := s.adoptMigration(protocol.Migration{Collection: collection, From: upstream, To: info.Schema}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *ScopeTx) adoptMigration(m protocol.Migration) error {
	var found []*item
	var damage error
	if err := s.tx.QueryEach(context.Background(), itemSQL+`WHERE scope = ? AND id GLOB 'migration-*'`, []driver.Value{s.name}, func(r adapter.Record) bool {
		var e *item
		if e, damage = itemOf(r); damage == nil && e.Ops[0].Collection == m.Collection {
			found = append(found, e)
		}
		return damage == nil
	}); err != nil || damage != nil {
		return cmp.Or(err, damage)
	}
	if len(found) != 1 || found[0].sent || found[0].isMigration() { // the upstream knows a sent one by its ops
		return nil
	}
	e := found[0]
	if changes, err := s.schemaChanges(); err != nil || slices.ContainsFunc(changes, func(c schemaChange) bool { return c.seq == e.seq }) {
		return err // it is what a superseded one has left
	}
	c := schemaChange{collection: m.Collection, seq: e.seq, to: m.To, base: s.Stored.Cursor}
	if c.from = cmp.Or(m.From, m.To-1); s.Stored.LastReceived.After(e.Created) {
		c.base = never
	}
	c.old, e.Ops = c.from, slices.Insert(e.Ops, 0, schemaWrite(protocol.OpSchema, m.Collection, m.To))
	if err := s.storeOps(e); err != nil {
		return err
	}
	return s.noteChange(c)
}
