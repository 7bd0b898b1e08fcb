package postgres

import (
	"maps"
	"slices"

	"github.com/hostd/hostd/internal/protocol"
)

// This file decides, in a replay, what the collections' schema versions allow.

func wrongSchema(format string, args ...any) error {
	return protocol.Coded(protocol.Conflict, protocol.CodeSchema, format, args...)
}

func (r *replay) checkSchemas(t protocol.Transaction) error {
	if m := t.Migration; m != nil {
		if err := r.checkMigration(*m, t.AnySchema); err != nil {
			return err
		}
	}
	if !r.head.HasSchemas || t.AnySchema {
		return nil
	}
	for _, collection := range slices.Sorted(maps.Keys(t.Schemas)) {
		written, stored := t.Schemas[collection], r.head.Schemas[collection]
		undeclared := stored.Version == 0 || written == 0 && stored.Version == 1 && !stored.Raised
		if written != stored.Version && !undeclared {
			return wrongSchema("it was written at schema version %d of %q, and the upstream is at version %d: discard it and write it anew, or force it", written, collection, stored.Version)
		}
	}
	return nil
}

// checkMigration lets one through only if it was worked out from the rows that are there now.
func (r *replay) checkMigration(m protocol.Migration, forced bool) error {
	switch stored := r.head.Schemas[m.Collection].Version; {
	case !r.head.HasSchemas:
		return protocol.Coded(protocol.Conflict, protocol.CodeUnsupported,
			"the upstream cannot store a schema version yet: sync once as the owner of its hostd schema, and then retry this migration")
	case stored >= m.To:
		return wrongSchema("%q is at schema version %d upstream already", m.Collection, stored)
	case !forced && (stored != 0 && stored != m.From || r.changedSinceCursor):
		return protocol.StaleMigration(m)
	}
	return nil
}

// declare stores a version that a machine's rows have without a migration to send. It takes
// an empty place in the log, by which the other machines hear of it.
func (r *replay) declare(m protocol.Migration) {
	if r.head.HasSchemas && r.head.Schemas[m.Collection].Version == m.From {
		r.head.Seq++
		r.logged = append(r.logged, protocol.Logged{Position: r.head.Position})
		r.setSchema(m, m.From > 0)
	}
}

func (r *replay) setSchema(m protocol.Migration, raised bool) {
	if r.head.Schemas == nil {
		r.head.Schemas = map[string]protocol.Schema{}
	}
	r.head.Schemas[m.Collection], r.schemasChanged = protocol.Schema{Version: m.To, Seq: r.head.Seq, Raised: raised}, true
}
