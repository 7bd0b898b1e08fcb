package adapter

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/mattn/go-sqlite3"

	"github.com/hostd/hostd/internal/crash"
	"github.com/hostd/hostd/internal/protocol"
)

// Apply settles one request: it finds the earlier outcome of its id, or applies
// it whole, or rejects it, and stores the receipt. ctx bounds users' SQL. After
// an error the transaction must be rolled back, and says nothing of the request.
func (tx *Tx) Apply(ctx context.Context, r *protocol.Request) (protocol.Outcome, error) {
	if !crash.Without(crash.ReceiptCheck) {
		if outcome, found, err := tx.earlierOutcome(r); found || err != nil {
			outcome.Seq = r.Seq
			return outcome, err
		}
	}
	results, err := tx.applyWhole(ctx, r)
	outcome := protocol.Outcome{Seq: r.Seq}
	switch {
	case err == nil:
		outcome.Version, outcome.Results = tx.NextVersion(), results
		err = tx.log(r, results)
	case isRejection(err) && tx.inTransaction():
		outcome.Err, tx.changes, err = protocol.AsError(err), tx.changes[:0], nil
		tx.capture, tx.collections = capture{}, nil
	}
	// A fenced request stays fenced without a receipt, and its id is left to the next holder.
	fenced := outcome.Err != nil && outcome.Err.Code == protocol.CodeFenced
	if err == nil && !fenced && (r.Chosen || outcome.Err != nil) {
		err = tx.storeReceipt(r, outcome)
	}
	return outcome, err
}

// applyWhole leaves no trace of a request that it rejects.
func (tx *Tx) applyWhole(ctx context.Context, r *protocol.Request) (string, error) {
	if err := tx.CheckFences(r.Fences...); err != nil {
		return "", err
	}
	if err := tx.checkSchemas(r.Schemas); err != nil {
		return "", err
	}
	if err := tx.checkEpochs(r.Epochs); err != nil {
		return "", err
	}
	// An op on one row checks first and writes once, so it needs no savepoint.
	if len(r.Ops) == 1 && r.Ops[0].Key != "" {
		return tx.applyOps(ctx, r.Ops)
	}
	if err := tx.do(`SAVEPOINT request`); err != nil {
		return "", err
	}
	results, rejection := tx.applyOps(ctx, r.Ops)
	if rejection != nil {
		if !isRejection(rejection) || !tx.inTransaction() {
			return "", rejection
		}
		if err := tx.do(`ROLLBACK TO request`); err != nil {
			return "", err
		}
	}
	if err := tx.do(`RELEASE request`); err != nil {
		return "", err
	}
	return results, rejection
}

// applyOps returns the ops' results as a JSON list, or "" if none has any.
func (tx *Tx) applyOps(ctx context.Context, ops []protocol.Op) (string, error) {
	var results []string
	size := 0
	for i := range ops {
		result, err := tx.applyOp(ctx, &ops[i])
		if sqliteCode(err) == sqlite3.ErrConstraint {
			err = protocol.Coded(protocol.Conflict, protocol.CodeUnique, "%s", err)
		}
		if isRejection(err) {
			return "", protocol.InOp(i, len(ops), err)
		} else if err != nil {
			return "", err
		}
		if size += len(result); size > maxResults && ops[i].Kind == protocol.OpSQL {
			return "", errLongResults
		}
		if result != nil {
			if results == nil {
				results = slices.Repeat([]string{"null"}, len(ops))
			}
			results[i] = string(result)
		}
	}
	if results == nil {
		return "", nil
	}
	return "[" + strings.Join(results, ",") + "]", nil
}

func (tx *Tx) applyOp(ctx context.Context, op *protocol.Op) (result json.RawMessage, err error) {
	var old protocol.Row
	if op.IfVersion != nil || op.Kind == protocol.OpInsert || op.Kind == protocol.OpPatch || op.Kind == protocol.OpIncr {
		if old, err = tx.Row(op.Collection, op.Key); err != nil {
			return nil, err
		}
		if err := checkRow(op, old); err != nil {
			return nil, err
		}
	}
	if err := tx.captureOp(op); err != nil {
		return nil, err
	}
	value := op.Value
	switch op.Kind {
	case protocol.OpPut, protocol.OpInsert:
	case protocol.OpPatch:
		value, err = protocol.Patch(old.Value, op.Value)
	case protocol.OpIncr:
		value, result, err = protocol.Incr(old.Value, op.Field, op.By)
	case protocol.OpDelete:
		if len(op.Where) > 0 {
			return tx.deleteWhere(op)
		}
		return nil, tx.DeleteRow(op.Collection, op.Key)
	case protocol.OpTruncate:
		return nil, tx.Truncate(op.Collection)
	case protocol.OpMeta:
		return nil, tx.SetMeta(op.Collection, op.Key, op.Name, op.Value)
	case protocol.OpIndex:
		return nil, tx.addIndex(op)
	case protocol.OpDropIndex:
		return nil, tx.dropIndex(op)
	case protocol.OpSQL:
		return tx.runSQL(ctx, op)
	default:
		err = protocol.Errorf(protocol.Invalid, "unknown op %.40q", op.Kind)
	}
	if err != nil {
		return nil, err
	}
	return result, tx.PutRow(op.Collection, op.Key, value)
}

func checkRow(op *protocol.Op, old protocol.Row) error {
	mismatch := func(format string, versions ...any) error {
		return protocol.Coded(protocol.Conflict, protocol.CodeVersion, "row %q in %q "+format, append([]any{op.Key, op.Collection}, versions...)...)
	}
	switch want := op.IfVersion; {
	case op.Kind == protocol.OpInsert && old.Version != 0:
		return protocol.Coded(protocol.Conflict, protocol.CodeExists, "row %q already exists in %q", op.Key, op.Collection)
	case want == nil || *want == old.Version:
		return nil
	case old.Version == 0:
		return mismatch("does not exist, but version %d was expected", *want)
	case *want == 0:
		return mismatch("exists, at version %d, but was expected not to", old.Version)
	default:
		return mismatch("is at version %d, not %d", old.Version, *want)
	}
}
