package adapter

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/sqlite"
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
	opSpecs[protocol.OpUndo] = &opSpec{may: []string{"versions", "force", "partial"}, check: checkUndo, apply: applyUndo}
}

// checkUndo sorts the versions.
func checkUndo(op *protocol.Op) error {
	if len(op.Versions) == 0 || len(op.Versions) > maxUndone {
		return protocol.Errorf(protocol.Invalid, "an undo takes 1 to 1,024 versions, not %d", len(op.Versions))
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
	op     *protocol.Op
	result protocol.UndoResult
	// listed is the size of the result's conflicts.
	listed int
	// unique says, by collection, whether it has a unique index.
	unique map[string]bool
}

// undoneRow is a row with the commits to take back from it, newest first.
type undoneRow struct {
	protocol.RowID
	versions []int64
	*undo.Row
}

// applyUndo writes each row once, however many of the commits have. It goes on past a conflict,
// so that its error can list them all. The request's savepoint then takes back what it wrote.
func applyUndo(ctx context.Context, tx *Tx, op *protocol.Op, _ protocol.Row) (json.RawMessage, error) {
	u := &undoing{tx: tx, op: op, unique: map[string]bool{}}
	rows, err := tx.rowsToUndo(op.Versions)
	if err != nil {
		return nil, err
	}
	var clashing []undoneRow
	for _, row := range rows {
		if err := cmp.Or(u.plan(&row), tx.checkTime()); err != nil {
			return nil, err
		}
		if written, err := u.writeIfItFits(ctx, row); err != nil {
			return nil, err
		} else if !written {
			clashing = append(clashing, row)
		}
	}
	if err := u.untangle(ctx, clashing); err != nil {
		return nil, err
	}
	if len(u.result.Conflicts) > 0 && !op.Force && !op.Partial {
		return nil, protocol.Coded(protocol.Conflict, protocol.CodeUndoConflict,
			"nothing was undone: %s. With force an undo overwrites that, and with partial it skips that", undo.DescribeAll(u.result))
	}
	return protocol.Marshal(u.result)
}

func (u *undoing) plan(row *undoneRow) (err error) {
	if row.Row, err = u.tx.presentRow(row.RowID, u.op.Force); err != nil {
		return err
	}
	for _, version := range row.versions {
		change, err := u.tx.changeTo(row.RowID, version, row.Start)
		if err = cmp.Or(err, u.tx.checkTime()); err != nil {
			return err
		}
		conflict, err := row.TakeBack(change)
		if err != nil {
			return protocol.Errorf(protocol.Conflict, "row %q in %q: %w", row.Key, row.Collection, err)
		} else if conflict != nil {
			u.list(*conflict, row.RowID, version)
		}
	}
	return nil
}

func (u *undoing) list(c protocol.UndoConflict, row protocol.RowID, version int64) {
	const overhead = 80
	if u.listed > maxConflictBytes {
		u.result.MoreConflicts++
		return
	}
	c.Version, c.Collection, c.Key = version, row.Collection, row.Key
	u.result.Conflicts, u.listed = append(u.result.Conflicts, c), u.listed+overhead+len(c.Collection)+len(c.Key)
	for _, name := range c.Fields {
		u.listed += len(name) + len(`"",`)
	}
}

func (u *undoing) writeIfItFits(ctx context.Context, row undoneRow) (bool, error) {
	if fits, err := u.fits(ctx, row); !fits {
		return false, err
	}
	written, err := u.write(ctx, row.RowID, row.Row)
	if written {
		u.result.Rows++
	}
	return true, err
}

func (u *undoing) write(ctx context.Context, id protocol.RowID, row *undo.Row) (written bool, err error) {
	ops, err := row.Ops()
	if len(ops) == 0 || err != nil {
		return false, err
	}
	for _, op := range ops {
		op.Collection, op.Key = id.Collection, id.Key
		if op.Value != nil { // another program may have stored it
			if op.Value, err = protocol.CheckValue(op.Value); err != nil {
				return false, err
			}
		}
		if _, err := u.tx.applyOp(ctx, opSpecs[op.Kind], &op); err != nil {
			return false, err
		}
	}
	return true, u.tx.finishUndoneRow(id, row)
}

// fits tries a row against the unique indexes first, as observers must not hear of an op that is refused.
func (u *undoing) fits(ctx context.Context, row undoneRow) (bool, error) {
	unique, known := u.unique[row.Collection]
	if !known {
		indexes, err := u.tx.Indexes(ctx, row.Collection)
		if err != nil {
			return false, err
		}
		unique = slices.ContainsFunc(indexes, func(x StoredIndex) bool { return x.Unique })
		if u.unique[row.Collection] = unique; unique {
			if _, err := u.tx.expireAll(row.Collection); err != nil {
				return false, err
			}
		}
	}
	if !unique || row.End.Value == nil {
		return true, nil
	}
	if err := u.tx.Do(`SAVEPOINT trial`); err != nil {
		return false, err
	}
	refusal := u.tx.Do(upsertSQL, row.Collection, row.Key, u.tx.NextVersion(), []byte(row.End.Value))
	if refusal != nil && sqlite.CodeOf(refusal) != sqlite.Constraint {
		return false, refusal
	}
	err := u.tx.DoAll(nil, `ROLLBACK TO trial`, `RELEASE trial`)
	return refusal == nil && err == nil, err
}

// untangle writes the rows that a unique index has refused. Those that are only in each other's way, as after
// a swap of values, are deleted and inserted. One that another row keeps out is a conflict, which force cannot overwrite.
func (u *undoing) untangle(ctx context.Context, rows []undoneRow) error {
	var tangled []undoneRow
	for _, row := range slices.Backward(rows) {
		if written, err := u.writeIfItFits(ctx, row); err != nil {
			return err
		} else if !written {
			tangled = append(tangled, row)
		}
	}
	for _, row := range tangled {
		if _, err := u.write(ctx, row.RowID, &undo.Row{Start: row.Start}); err != nil {
			return err
		}
	}
	for _, row := range tangled {
		stored := row.Start
		row.Start = undo.State{}
		if written, err := u.writeIfItFits(ctx, row); err != nil {
			return err
		} else if written {
			continue
		} else if u.op.Force {
			_, err = u.write(ctx, row.RowID, row.Row) // for the index's own error
			return err
		}
		u.list(protocol.UndoConflict{Row: undo.Duplicate}, row.RowID, row.versions[0])
		if _, err := u.write(ctx, row.RowID, &undo.Row{End: stored}); err != nil {
			return err
		}
	}
	return nil
}

// PendingChanges returns what the commit under way has changed, for one that is then rolled back.
func (tx *Tx) PendingChanges() ([]protocol.Change, error) {
	if tx.changes.dropped {
		return nil, protocol.Errorf(protocol.Invalid, "the changes are too large to list")
	}
	commit, err := protocol.Entry{Changes: tx.changes.take()}.Commit()
	return commit.Changes, err
}
