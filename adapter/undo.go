package adapter

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/undo"
)

// This file has the op undo, which becomes ordinary ops inside its transaction.

const (
	maxUndone = 1024
	// maxConflictBytes bounds the conflicts that a result lists.
	maxConflictBytes = 256 << 10
)

// An undo applies ops from the table, so it cannot stand in its literal.
func init() {
	opSpecs[protocol.OpUndo] = &opSpec{needs: []string{"versions"}, may: []string{"force", "partial"}, check: checkUndo, apply: applyUndo}
}

// checkUndo sorts the versions.
func checkUndo(op *protocol.Op) error {
	if len(op.Versions) > maxUndone {
		return protocol.Errorf(protocol.Invalid, "an undo takes back up to 1,024 commits, not %d", len(op.Versions))
	}
	op.Versions = slices.Compact(slices.Sorted(slices.Values(op.Versions)))
	if op.Versions[0] < 1 {
		return protocol.Errorf(protocol.Invalid, "a commit's version is 1 or more, not %d", op.Versions[0])
	} else if op.Force && op.Partial {
		return protocol.Errorf(protocol.Invalid, "undo takes either force or partial")
	}
	return nil
}

// undoing is an undo op under way.
type undoing struct {
	tx     *Tx
	force  bool
	result protocol.UndoResult
	// listed is the size of the result's conflicts.
	listed int
}

// applyUndo goes on past a conflict, so that its error can list them all. The request's savepoint then takes back what it wrote.
func applyUndo(ctx context.Context, tx *Tx, op *protocol.Op, _ protocol.Row) (json.RawMessage, error) {
	u := &undoing{tx: tx, force: op.Force}
	for _, version := range slices.Backward(op.Versions) {
		if err := u.commit(ctx, version); err != nil {
			return nil, err
		}
	}
	if len(u.result.Conflicts) > 0 && !op.Force && !op.Partial {
		return nil, protocol.Coded(protocol.Conflict, protocol.CodeUndoConflict,
			"nothing was undone: %s. With force an undo overwrites that, and with partial it skips that", undo.DescribeAll(u.result))
	}
	return protocol.Marshal(u.result)
}

// commit takes the rows in the reverse order of their last change, which gets them past most unique indexes.
func (u *undoing) commit(ctx context.Context, version int64) error {
	changes, err := u.tx.reversibleChanges(version)
	if err != nil {
		return err
	}
	done := map[protocol.RowID]bool{}
	for _, change := range slices.Backward(changes) {
		keys := []string{change.Key}
		if change.Op == protocol.OpTruncate {
			if keys, err = u.tx.keysRecorded(change.Collection, version); err != nil {
				return err
			}
		}
		for _, key := range keys {
			if row := (protocol.RowID{Collection: change.Collection, Key: key}); !done[row] {
				done[row] = true
				if err := cmp.Or(u.row(ctx, row, version), u.tx.checkTime()); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (u *undoing) row(ctx context.Context, id protocol.RowID, version int64) error {
	row, expiries, err := u.tx.rowToUndo(id, version)
	if err != nil {
		return err
	}
	plan, err := undo.Invert(row, u.force)
	if err != nil {
		return protocol.Errorf(protocol.Conflict, "row %q in %q: %w", id.Key, id.Collection, err)
	}
	if c := plan.Conflict; c != nil {
		c.Version, c.Collection, c.Key = version, id.Collection, id.Key
		u.list(*c)
	}
	for _, op := range plan.Ops {
		op.Collection, op.Key = id.Collection, id.Key
		if op.Value != nil { // another program may have stored it
			if op.Value, err = protocol.CheckValue(op.Value); err != nil {
				return err
			}
		}
		if _, err := u.tx.applyOp(ctx, opSpecs[op.Kind], &op); err != nil {
			return err
		}
	}
	restored, err := u.tx.restoreExpiry(ctx, id, row, expiries, len(plan.Ops) > 0)
	if restored || len(plan.Ops) > 0 {
		u.result.Rows++
	}
	return err
}

func (u *undoing) list(c protocol.UndoConflict) {
	const overhead = 80
	if u.listed > maxConflictBytes {
		u.result.MoreConflicts++
		return
	}
	u.result.Conflicts, u.listed = append(u.result.Conflicts, c), u.listed+overhead+len(c.Collection)+len(c.Key)
	for _, name := range c.Fields {
		u.listed += len(name) + len(`"",`)
	}
}

// PendingChanges returns what the commit under way has changed, for one that is then rolled back.
func (tx *Tx) PendingChanges() ([]protocol.Change, error) {
	if tx.changes.dropped {
		return nil, protocol.Errorf(protocol.Invalid, "the changes are too large to list")
	}
	commit, err := protocol.Entry{Changes: tx.changes.take()}.Commit()
	return commit.Changes, err
}
