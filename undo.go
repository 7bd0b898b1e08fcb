package hostd

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/adapter/model"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wait"
)

// Undo takes back up to 1,024 commits to collections that keep their history, newest first. It restores
// the fields that they changed, subtracts their increments, deletes the rows that they created, and
// brings back those that they deleted. What others have changed in other fields stays.
//
// If one of those fields or rows has changed since, the commit is ErrUndoConflict, unless the op's
// Force or Partial is set. Its result is an [UndoResult]. To redo, undo the undo's own version.
func Undo(versions ...int64) Op { return Op{Kind: OpUndo, Versions: versions} }

// UndoResult is the result of an [Undo]. See [model.UndoResult] for its fields.
type UndoResult = model.UndoResult

// UndoConflict is a row that has changed since the commit to undo. See [model.UndoConflict] for its fields.
type UndoConflict = model.UndoConflict

// UndoPreview is what an undo would do.
type UndoPreview struct {
	UndoResult
	// Changes are as watchers would hear them.
	Changes []Change `json:"changes"`
}

var errOnlyAPreview = errors.New("only a preview")

// PreviewUndo tries an op from [Undo] and writes nothing. It returns the error that
// a commit would get now: to have conflicts as a list instead, set Partial.
func (db *DB) PreviewUndo(ctx context.Context, op Op) (preview UndoPreview, err error) {
	if op.Kind != OpUndo {
		return preview, protocol.Errorf(protocol.Invalid, "the op to preview must be an undo, not %.40q", op.Kind)
	}
	request, err := db.member.Request(ctx, []Op{op}, member.CommitOptions{})
	if err != nil {
		return preview, err
	}
	err = db.member.Update(ctx, func(tx *adapter.Tx) error {
		tx.GiveUpAt(wait.Deadline(ctx))
		results, err := tx.ApplyPart(request)
		if err != nil {
			return err
		}
		if preview.Changes, err = tx.PendingChanges(); err != nil {
			return err
		}
		if err := json.Unmarshal([]byte(results), &[]*UndoResult{&preview.UndoResult}); err != nil {
			return err
		}
		return errOnlyAPreview
	})
	if errors.Is(err, errOnlyAPreview) {
		return preview, nil
	}
	return UndoPreview{}, protocol.Typed(err)
}
