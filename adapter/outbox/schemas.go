package outbox

import (
	"database/sql/driver"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
)

// This file keeps the schema versions of synced collections in step with the upstream's.

// schemaChange is a row of hostd_outbox_schemas: the items before seq were written at the version old.
// It stays until they have all left the outbox.
type schemaChange struct {
	collection string
	seq, old   int64
	// to is 0 unless the item at seq is a migration. from is old, until the upstream has gone past that.
	from, to int64
	// base is the last cursor at which the upstream's rows were those that the migration has seen.
	base int64
}

// never is the base of a migration that fits no cursor.
const never = -1

func (c schemaChange) migration() protocol.Migration {
	return protocol.Migration{Collection: c.collection, From: c.from, To: c.to}
}

// schemaChanges lists them in order. Whatever writes their table must clear s.changes.
func (s *ScopeTx) schemaChanges() ([]schemaChange, error) {
	if s.changes != nil {
		return s.changes, nil
	}
	all := []schemaChange{}
	err := s.eachNote(`SELECT collection, seq, old, "from", iif(seq IN (SELECT seq FROM hostd_outbox), "to", 0), base
		FROM hostd_outbox_schemas WHERE binding = ? ORDER BY seq`, func(r adapter.Record) {
		all = append(all, schemaChange{r.Text(0), r.Int(1), r.Int(2), r.Int(3), r.Int(4), r.Int(5)})
	})
	if err == nil {
		s.changes = all
	}
	return all, err
}

func (s *ScopeTx) noteChange(c schemaChange) error {
	s.changes = nil
	return s.note([]driver.Value{c.collection, c.seq, c.old, c.from, c.to, c.base}, `INSERT OR REPLACE INTO hostd_outbox_schemas VALUES(?1, ?2, ?3, ?4, ?5, ?6, ?7)`)
}

// migrations lists those of a collection that are in the outbox, in order.
func (s *ScopeTx) migrations(collection string) ([]schemaChange, error) {
	all, err := s.schemaChanges()
	return slices.DeleteFunc(slices.Clone(all), func(c schemaChange) bool { return c.to == 0 || c.collection != collection }), err
}

// confirmedSchema is a collection's version before the migrations that are still to go up.
func (s *ScopeTx) confirmedSchema(collection string) (int64, error) {
	if pending, err := s.migrations(collection); err != nil {
		return 0, err
	} else if len(pending) > 0 {
		return pending[0].from, nil
	}
	info, err := s.tx.Collection(collection)
	return info.Schema, err
}

// schemaOf is the version of a collection at which an item was written.
func (s *ScopeTx) schemaOf(e *item, collection string) (int64, error) {
	changes, err := s.schemaChanges()
	if err != nil {
		return 0, err
	}
	if i := slices.IndexFunc(changes, func(c schemaChange) bool { return c.collection == collection && c.seq >= e.seq }); i >= 0 {
		return changes[i].old, nil
	}
	info, err := s.tx.Collection(collection)
	if strings.HasPrefix(e.ID, "migration-") && len(changes) == 0 && info.Schema > 1 {
		info.Schema-- // the first release has made it, and noted nothing. It must not apply to rows that are migrated
	}
	return info.Schema, err
}

// transaction is an item as the upstream gets it.
func (s *ScopeTx) transaction(e *item) (protocol.Transaction, error) {
	t := protocol.Transaction{ID: e.ticket, Request: e.request, Writes: e.writes(), AnySchema: e.Ops[0].AnySchema, Schemas: map[string]int64{}}
	for _, collection := range e.collections() {
		schema, err := s.schemaOf(e, collection)
		if err != nil {
			return t, err
		}
		t.Schemas[collection] = schema
	}
	if !e.isMigration() {
		return t, nil
	}
	changes, err := s.schemaChanges()
	for _, c := range changes {
		if c.seq == e.seq && c.to != 0 {
			if t.Migration = new(c.migration()); c.base != s.Stored.Cursor && !t.AnySchema {
				t.Rejection = protocol.StaleMigration(c.migration())
			}
			delete(t.Schemas, c.collection)
		}
	}
	return t, err
}

func schemaWrite(kind protocol.OpKind, collection string, version int64) protocol.Write {
	return protocol.Write{Kind: kind, Collection: collection, Value: strconv.AppendInt(nil, version, 10)}
}

// noteUnchecked is for a version that a collection got while it had none of the upstream's rows.
func (s *ScopeTx) noteUnchecked(collection string) error {
	return s.note([]driver.Value{collection}, `INSERT OR IGNORE INTO hostd_unchecked_schemas VALUES(?1, ?2)`)
}

// outdateMigrations follows another's change to a collection.
func (s *ScopeTx) outdateMigrations(collection string) error {
	return s.outdateMigrationsAfter(math.MinInt64, collection)
}

// outdateMigrationsAfter is for those that have seen an item which is discarded.
func (s *ScopeTx) outdateMigrationsAfter(seq int64, collection string) error {
	if pending, err := s.migrations(collection); len(pending) == 0 {
		return err
	}
	s.changes = nil
	return s.note([]driver.Value{collection, int64(never), seq}, `UPDATE hostd_outbox_schemas SET base = ?3 WHERE binding = ?1 AND collection = ?2 AND seq > ?4`)
}

// moveBases follows a move of the cursor. One that the first release makes outdates all migrations.
func (s *ScopeTx) moveBases(to int64) error {
	if changes, err := s.schemaChanges(); len(changes) == 0 {
		return err
	}
	s.changes = nil
	return s.note([]driver.Value{s.Stored.Cursor, to, s.name},
		`UPDATE hostd_outbox_schemas SET base = ?3 WHERE binding = ?1 AND base = ?2`,
		`DELETE FROM hostd_outbox_schemas WHERE binding = ?1 AND NOT EXISTS(SELECT 1 FROM hostd_outbox o WHERE o.seq <= hostd_outbox_schemas.seq AND +scope = ?4)`)
}

const discardedSQL = `"to" > 0 AND EXISTS (SELECT 1 FROM hostd_discarded WHERE version = seq)`

// followSchemas brings each collection to the upstream's version as of a cursor, or settles why it is ahead.
// It comes before finish, so that the rows and their version change in one commit.
func (b *rebase) followSchemas(head protocol.Head, cursor int64) error {
	unchecked := map[string]bool{}
	// The first release can discard a migration, and leaves the version as it is.
	if err := b.eachNote(`SELECT collection FROM hostd_unchecked_schemas WHERE binding = ?1
		UNION SELECT collection FROM hostd_outbox_schemas WHERE binding = ?1 AND `+discardedSQL, func(r adapter.Record) { unchecked[r.Text(0)] = true }); err != nil {
		return err
	}
	for _, collection := range b.Stored.Collections {
		upstream := head.Schemas[collection]
		if upstream.Version == 0 && !unchecked[collection] || upstream.Seq > cursor {
			continue
		}
		if err := b.followSchema(collection, upstream.Version, unchecked[collection] && head.HasSchemas); err != nil {
			return err
		}
		if !unchecked[collection] {
			continue
		}
		if err := b.note([]driver.Value{collection}, `DELETE FROM hostd_unchecked_schemas WHERE binding = ?1 AND collection = ?2`,
			`UPDATE hostd_outbox_schemas SET "to" = 0 WHERE binding = ?1 AND collection = ?2 AND `+discardedSQL); err != nil {
			return err
		}
	}
	return b.releaseHeld()
}

func (b *rebase) followSchema(collection string, upstream int64, unchecked bool) error {
	pending, err := b.migrations(collection)
	for ; err == nil && len(pending) > 0 && pending[0].to <= upstream; pending = pending[1:] {
		err = b.supersede(pending[0])
	}
	if err != nil {
		return err
	}
	switch local, err := b.confirmedSchema(collection); {
	case err != nil:
		return err
	case local < upstream && len(pending) == 0:
		return b.setSchema(collection, local, upstream)
	case local < upstream:
		return b.startFrom(pending[0], upstream)
	case local > max(upstream, 1) && unchecked: // from none to 1 there is nothing to migrate
		return b.oweMigration(protocol.Migration{Collection: collection, From: upstream, To: local})
	}
	return nil
}

// startFrom makes a migration stale, as the upstream has come to a version between its two.
func (b *rebase) startFrom(c schemaChange, upstream int64) error {
	c.from, c.base = upstream, never
	if err := b.noteChange(c); err != nil {
		return err
	}
	why := protocol.StaleMigration(c.migration())
	return b.tx.Do(`UPDATE hostd_outbox SET code = ?, message = ? WHERE seq = ? AND code = ?`, why.Code, why.Message, c.seq, protocol.CodeUnversioned)
}

// setSchema is for a version that comes with the rows.
func (b *rebase) setSchema(collection string, old, version int64) error {
	b.changedSchema = true
	if err := b.noteChange(schemaChange{collection: collection, seq: b.tx.NextVersion(), old: old}); err != nil {
		return err
	}
	return b.tx.SetSchema(collection, version)
}

// supersede drops a migration that another machine has done first. What it made of this machine's own
// unconfirmed rows stays behind them, so that they are still of the new version if they are forced through.
func (b *rebase) supersede(c schemaChange) error {
	e, err := itemAt(b.tx, c.seq)
	if e == nil {
		return err
	}
	var kept []protocol.Write
	for _, w := range e.writes() {
		if earlier, err := b.tx.QueryRow(`SELECT 1 FROM hostd_outbox_rows WHERE collection = ? AND key = ? AND seq < ?`, w.Collection, w.Key, e.seq); err != nil {
			return err
		} else if earlier != nil {
			kept = append(kept, w)
		}
	}
	c.to = 0
	if err := b.drop(e); err != nil {
		return err
	}
	if err := b.noteChange(c); err != nil {
		return err
	}
	if len(kept) > 0 {
		e.Ops, e.Err = kept, protocol.Coded(protocol.Conflict, protocol.CodeSchema,
			"another machine has migrated %q first, and this is what the migration here made of unconfirmed rows: force it with them, or discard it", c.collection)
		if err := b.insert(e); err != nil {
			return err
		}
	}
	return b.release()
}

// oweMigration is for a collection that is at a newer version here than the rows that it has received.
// It puts first in the outbox a migration without ops, which is stale if there are such rows.
func (b *rebase) oweMigration(m protocol.Migration) error {
	has, err := b.hasConfirmed(m.Collection)
	if err != nil || !has && m.From == 0 { // then the version is merely declared
		return err
	}
	e := &item{OutboxEntry: protocol.OutboxEntry{ID: newID("migration-"), Ops: []protocol.Write{schemaWrite(protocol.OpSchema, m.Collection, m.To)}}}
	c := schemaChange{collection: m.Collection, old: m.From, from: m.From, to: m.To, base: b.Stored.Cursor}
	if has {
		e.Err, c.base = protocol.StaleMigration(m), never
	}
	if m.From == 0 { // to migrate them could be to do it twice
		e.Err = protocol.Coded(protocol.Conflict, protocol.CodeUnversioned, "%q is at schema version %d here, and the upstream has no version for its rows. "+
			"Sync a machine that has them with this build; or force this if they are of that version; or discard it and migrate, if they have none", m.Collection, m.To)
	}
	if err := b.insertFirst(e); err != nil {
		return err
	}
	c.seq = e.seq
	return b.noteChange(c)
}

func (b *rebase) hasConfirmed(collection string) (bool, error) {
	for id, row := range b.touched {
		if id.Collection == collection && (row.confirmed != nil || row.unread) {
			return true, nil
		}
	}
	r, err := b.tx.QueryRow(confirmedSQL+` LIMIT 1`, b.name, collection, "")
	return r != nil, err
}

// undeclared lists the versions that the upstream lacks, though no migration is on its way.
func (s *ScopeTx) undeclared(head protocol.Head) (all []protocol.Migration, err error) {
	for _, collection := range s.Stored.Collections {
		info, err := s.tx.Collection(collection)
		if err != nil {
			return nil, err
		}
		upstream := head.Schemas[collection]
		if !head.HasSchemas || info.Schema <= upstream.Version || upstream.Seq > s.Stored.Cursor {
			continue
		}
		// The first release's migration is known only by its id, and must arrive before its version does.
		waiting, err := s.tx.QueryRow(`SELECT 1 FROM hostd_outbox WHERE scope = ? AND id GLOB 'migration-*'`, s.name)
		if err != nil {
			return nil, err
		} else if waiting == nil {
			all = append(all, protocol.Migration{Collection: collection, From: upstream.Version, To: info.Schema})
		}
	}
	return all, nil
}
