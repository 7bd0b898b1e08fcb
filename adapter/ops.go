package adapter

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/hostd/hostd/internal/protocol"
)

// opSpec is all that the adapter knows of one kind of op.
type opSpec struct {
	// needs lists the fields that must be set, by their JSON names, and may the
	// others that can be.
	needs, may []string
	// check, if set, runs in the sender, after the checks that all ops share. It
	// brings the op into the form that is hashed and stored. It may replace a
	// field, but not write to the memory behind one, which is the caller's.
	check func(op *protocol.Op) error
	// features are the capabilities that a leader needs for some ops of the kind.
	// For all of them it needs the one that is named as the kind is.
	features []feature

	// readsRow has the op's row read for precondition and apply.
	readsRow bool
	// precondition, if set, may refuse the op before ifVersion is looked at.
	precondition func(op *protocol.Op, old protocol.Row) error
	// singleWrite promises that, given a key, apply writes with one statement and
	// cannot refuse after it. A request of just that op needs no savepoint.
	singleWrite bool
	// unboundedResult says that only maxResults limits what apply returns.
	unboundedResult bool
	// apply returns the op's result, or nil. It changes rows through PutRow,
	// DeleteRow, Truncate and SetMeta, which see to the log.
	apply func(ctx context.Context, tx *Tx, op *protocol.Op, old protocol.Row) (json.RawMessage, error)
}

// feature is a use of an op that a leader may not know, though it knows the kind.
// An older leader would skip the field that it does not know, and commit the rest.
type feature struct {
	capability string
	usedBy     func(op *protocol.Op) bool
}

// opSpecs is the table of ops. Its keys and capabilities go over the bus, so
// those of a release never change.
var opSpecs = map[protocol.OpKind]*opSpec{
	protocol.OpPut: {
		needs: []string{"collection", "key", "value"}, may: []string{"ifVersion"},
		check: checkDocument, singleWrite: true, apply: applyPut,
	},
	protocol.OpInsert: {
		needs: []string{"collection", "key", "value"}, may: []string{"ifVersion"},
		check: checkDocument, readsRow: true, precondition: requireAbsent, singleWrite: true, apply: applyPut,
	},
	protocol.OpPatch: {
		needs: []string{"collection", "key", "value"}, may: []string{"ifVersion"},
		check: checkDocument, readsRow: true, singleWrite: true, apply: applyPatch,
	},
	protocol.OpIncr: {
		needs: []string{"collection", "key", "field"}, may: []string{"by", "ifVersion"},
		check: checkIncr, readsRow: true, singleWrite: true, apply: applyIncr,
	},
	protocol.OpDelete: {
		needs: []string{"collection"}, may: []string{"key", "where", "args", "ifVersion"},
		check: checkDelete, features: []feature{{"where", hasFilter}}, singleWrite: true, apply: applyDelete,
	},
	protocol.OpTruncate: {
		needs: []string{"collection"},
		apply: applyTruncate,
	},
	protocol.OpMeta: {
		needs: []string{"collection", "value"}, may: []string{"key", "name", "ifVersion"},
		check: checkMeta, singleWrite: true, apply: applyMeta,
	},
	protocol.OpSQL: {
		needs: []string{"sql"}, may: []string{"args"},
		check: checkSQL, unboundedResult: true, apply: applySQL,
	},
	protocol.OpIndex: {
		needs: []string{"collection", "value"},
		check: checkIndex, apply: applyIndex,
	},
	protocol.OpDropIndex: {
		needs: []string{"collection", "value"},
		check: checkIndex, apply: applyDropIndex,
	},
}

func checkDocument(op *protocol.Op) (err error) {
	op.Value, err = protocol.CheckDocument(op.Value)
	return err
}

func requireAbsent(op *protocol.Op, old protocol.Row) error {
	if old.Version != 0 {
		return protocol.Coded(protocol.Conflict, protocol.CodeExists, "row %q already exists in %q", op.Key, op.Collection)
	}
	return nil
}

func applyPut(_ context.Context, tx *Tx, op *protocol.Op, _ protocol.Row) (json.RawMessage, error) {
	return nil, tx.PutRow(op.Collection, op.Key, op.Value)
}

func applyPatch(_ context.Context, tx *Tx, op *protocol.Op, old protocol.Row) (json.RawMessage, error) {
	value, err := protocol.Patch(old.Value, op.Value)
	if err != nil {
		return nil, err
	}
	return nil, tx.PutRow(op.Collection, op.Key, value)
}

func checkIncr(op *protocol.Op) error {
	op.By = cmp.Or(op.By, "1")
	if err := protocol.CheckIncrement(op.By); err != nil {
		return err
	}
	return protocol.CheckText("field name", op.Field, protocol.MaxKey)
}

// applyIncr returns the sum.
func applyIncr(_ context.Context, tx *Tx, op *protocol.Op, old protocol.Row) (json.RawMessage, error) {
	value, sum, err := protocol.Incr(old.Value, op.Field, op.By)
	if err != nil {
		return nil, err
	}
	return sum, tx.PutRow(op.Collection, op.Key, value)
}

func hasFilter(op *protocol.Op) bool { return len(op.Where) > 0 }

// checkDelete stores a filter as its tree, so that both forms hash alike.
func checkDelete(op *protocol.Op) error {
	if (op.Key != "") == hasFilter(op) || op.Key != "" && len(op.Args) > 0 {
		return protocol.Errorf(protocol.Invalid, "delete needs either a key that is not empty, or a filter in where")
	}
	if op.Key != "" {
		return nil
	}
	filter, err := op.Filter()
	if err == nil {
		op.Args = nil
		op.Where, err = filter.MarshalJSON()
	}
	return err
}

func applyDelete(_ context.Context, tx *Tx, op *protocol.Op, _ protocol.Row) (json.RawMessage, error) {
	if hasFilter(op) {
		return tx.deleteWhere(op)
	}
	return nil, tx.DeleteRow(op.Collection, op.Key)
}

func applyTruncate(_ context.Context, tx *Tx, op *protocol.Op, _ protocol.Row) (json.RawMessage, error) {
	return nil, tx.Truncate(op.Collection)
}

func checkMeta(op *protocol.Op) (err error) {
	if (op.Key == "") == (op.Name == "") {
		return protocol.Errorf(protocol.Invalid, "meta needs either a key, for a row, or a name, for the collection")
	}
	if op.Value, err = protocol.CheckValue(op.Value); err == nil && op.Name != "" {
		err = protocol.CheckText("metadata name", op.Name, protocol.MaxKey)
	}
	return err
}

func applyMeta(_ context.Context, tx *Tx, op *protocol.Op, _ protocol.Row) (json.RawMessage, error) {
	return nil, tx.SetMeta(op.Collection, op.Key, op.Name, op.Value)
}
