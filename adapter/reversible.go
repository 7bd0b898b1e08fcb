package adapter

import (
	"cmp"
	"context"
	"database/sql/driver"
	"encoding/json"
	"strings"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/undo"
)

// This file finds what an undo needs in the log and in history, or says why it is not there.

func irreversible(version int64, why string, args ...any) error {
	return protocol.Coded(protocol.Conflict, protocol.CodeIrreversible, "version %d cannot be undone: "+why, append([]any{version}, args...)...)
}

// reversibleChanges returns those of a commit that can be undone. They are all to rows.
func (tx *Tx) reversibleChanges(version int64) ([]protocol.Change, error) {
	r, err := tx.QueryRow(`SELECT iif(sender IS NULL, id, ''), changes FROM hostd_log WHERE version = ?`, version)
	switch {
	case err != nil:
		return nil, err
	case version > tx.head.version:
		return nil, protocol.Errorf(protocol.NotFound, "there is no commit %d: the database is at version %d", version, tx.head.version)
	case r == nil:
		return nil, historyGone("version %d can no longer be undone, as it has left the log", version)
	case strings.HasPrefix(r.Text(0), "migration-"):
		return nil, irreversible(version, "it is a migration")
	case strings.HasPrefix(r.Text(0), "expiry-"):
		return nil, irreversible(version, "it deleted rows that had expired")
	}
	commit, err := protocol.Entry{Version: version, Changes: r.Text(1)}.Commit()
	checked := map[string]bool{}
	for i := 0; i < len(commit.Changes) && err == nil; i++ {
		switch change := commit.Changes[i]; {
		case change.Op == protocol.OpSQL:
			err = irreversible(version, "it ran SQL")
		case change.Op == protocol.OpJob:
			err = irreversible(version, "it added or changed a job of the queue %q", change.Name)
		case change.Name != "":
			err = irreversible(version, "it changed the metadata of the collection %q, which has no history", change.Collection)
		case !checked[change.Collection]:
			checked[change.Collection], err = true, tx.checkReversible(change.Collection, version)
		}
	}
	return commit.Changes, err
}

func (tx *Tx) checkReversible(collection string, version int64) error {
	switch recorded, err := tx.Recorded(collection); {
	case err != nil:
		return err
	case recorded == nil:
		return irreversible(version, "it wrote to %q, which keeps no history", collection)
	case version <= recorded.began:
		return irreversible(version, "it wrote to %q, which has kept its history only since version %d", collection, recorded.began)
	case version <= recorded.migrated:
		return irreversible(version, "%q was migrated at version %d", collection, recorded.migrated)
	case version <= recorded.Since:
		return historyGone("version %d can no longer be undone, as the history of %q goes back only to version %d", version, collection, recorded.Since)
	}
	for _, name := range []string{"", collection} {
		if schema, required := tx.request.UndoSchemas[name]; required {
			return tx.checkSchemas(map[string]int64{collection: schema})
		}
	}
	return nil
}

// keysRecorded lists the rows of a truncate, which the log does not.
func (tx *Tx) keysRecorded(collection string, version int64) (keys []string, err error) {
	if err := tx.checkNotPurged(collection, "", version-1); err != nil {
		return nil, err
	}
	err = tx.QueryEach(context.Background(), `SELECT key FROM hostd_history WHERE collection = ? AND version = ?`,
		[]driver.Value{collection, version}, func(r Record) bool {
			keys = append(keys, r.Text(0))
			return true
		})
	return keys, err
}

// expiries are a row's, or 0, at the three times of an [undo.Row].
type expiries struct{ before, left, now int64 }

// rowToUndo takes a row that had expired for a missing one.
func (tx *Tx) rowToUndo(id protocol.RowID, version int64) (row undo.Row, at expiries, err error) {
	entry, err := tx.QueryRow(`SELECT old_value, old_meta, added, old_expiry, time FROM hostd_history WHERE `+entrySQL, id.Collection, id.Key, version)
	if entry == nil {
		return row, at, cmp.Or(err, tx.checkNotPurged(id.Collection, id.Key, version-1),
			historyGone("the history of %q lacks what version %d did to row %q", id.Collection, version, id.Key))
	}
	if row.Added, at.before = entry.Bytes(2), entry.Int(3); at.before == 0 || at.before > entry.Int(4) {
		row.Before = undo.State{Value: entry.Bytes(0), Meta: entry.Bytes(1)}
	}
	if at.now, err = tx.settleExpiry(id.Collection, id.Key); err != nil {
		return row, at, err
	}
	left, leftExpiry, err := tx.rowAfter(id.Collection, id.Key, version)
	now := left
	if at.left = at.now; leftExpiry != nil {
		at.left = *leftExpiry
		now, err = tx.Row(id.Collection, id.Key)
	}
	row.Left, row.Now = undo.State{Value: left.Value, Meta: left.Meta}, undo.State{Value: now.Value, Meta: now.Meta}
	return row, at, err
}

// restoreExpiry gives a row the expiry that the commit replaced, unless another has been set since.
func (tx *Tx) restoreExpiry(ctx context.Context, id protocol.RowID, row undo.Row, at expiries, written bool) (restored bool, err error) {
	cameBack := row.Now.Value == nil && written
	stayed := row.Now.Value != nil && row.Left.Value != nil && at.now == at.left
	if row.Before.Value == nil || at.before == at.now || !cameBack && !stayed {
		return false, nil
	}
	if info, err := tx.Collection(id.Collection); err != nil || info.Scope != "" { // synced rows do not expire
		return false, err
	}
	if !written { // an expiry belongs to a version of the row
		touch := protocol.Op{Kind: protocol.OpPatch, Collection: id.Collection, Key: id.Key, Value: json.RawMessage(`{}`)}
		if _, err := tx.applyOp(ctx, patchSpec, &touch); err != nil {
			return false, err
		}
	}
	if at.before == 0 {
		return true, tx.clearExpiry(id.Collection, id.Key)
	}
	return true, tx.setExpiry(id.Collection, id.Key, at.before)
}
