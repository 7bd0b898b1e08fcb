package adapter

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/hostd/hostd/internal/jsondoc"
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
	// needed, if set, lists the capabilities that a leader needs for an op, besides those
	// that are named as its kind and as its fields are.
	needed func(op *protocol.Op) []string

	// readsRow has the op's row read for precondition and apply.
	readsRow bool
	// precondition, if set, may refuse the op before ifVersion is looked at.
	precondition func(op *protocol.Op, old protocol.Row) error
	// singleWrite promises that, given a key, apply writes with one statement and
	// cannot refuse after it. A request of just that op needs no savepoint.
	singleWrite bool
	// keepsExpiry says that the op's row expires when it would have. Any other write clears that.
	keepsExpiry bool
	// unboundedResult says that only maxResults limits what apply returns.
	unboundedResult bool
	// apply returns the op's result, or nil. It changes rows through PutRow,
	// DeleteRow, Truncate and SetMeta, which see to the log.
	apply func(ctx context.Context, tx *Tx, op *protocol.Op, old protocol.Row) (json.RawMessage, error)
}

// opSpecs is the table of ops. Its keys and capabilities go over the bus, so
// those of a release never change.
var opSpecs = map[protocol.OpKind]*opSpec{
	protocol.OpPut: {
		needs: []string{"collection", "key", "value"}, may: []string{"ifVersion", "ifExists", "ttlMs"},
		check: checkDocument, singleWrite: true, apply: applyPut,
	},
	protocol.OpInsert: {
		needs: []string{"collection", "value"}, may: []string{"key", "generateKey", "ifVersion", "ttlMs"},
		check: checkInsert, readsRow: true, precondition: requireAbsent, singleWrite: true, apply: applyInsert,
	},
	protocol.OpPatch: patchSpec,
	protocol.OpIncr: {
		needs: []string{"collection", "key", "field"}, may: []string{"by", "ifVersion", "ifExists"},
		check: checkIncr, readsRow: true, singleWrite: true, keepsExpiry: true, apply: applyIncr,
	},
	protocol.OpUpdate: {
		needs: []string{"collection"}, may: []string{"where", "args", "orderBy", "limit", "offset", "value", "unset"},
		check: checkUpdate, needed: selectionCapabilities, apply: applyUpdate,
	},
	protocol.OpDelete: {
		needs: []string{"collection"}, may: []string{"key", "where", "args", "orderBy", "limit", "offset", "ifVersion", "ifExists"},
		check: checkDelete, needed: selectionCapabilities, singleWrite: true, apply: applyDelete,
	},
	protocol.OpCheck: {
		needs: []string{"collection", "key"}, may: []string{"ifVersion", "ifExists"},
		check: checkCheck, singleWrite: true, apply: applyCheck,
	},
	protocol.OpTruncate: {
		needs: []string{"collection"},
		apply: applyTruncate,
	},
	protocol.OpMeta: {
		needs: []string{"collection", "value"}, may: []string{"key", "name", "ifVersion", "ifExists"},
		check: checkMeta, singleWrite: true, keepsExpiry: true, apply: applyMeta,
	},
	protocol.OpSQL: {
		needs: []string{"sql"}, may: []string{"args", "ifChanges"},
		check: checkSQL, unboundedResult: true, apply: applySQL,
	},
	protocol.OpEnqueue: {
		needs: []string{"queue", "value"}, may: []string{"key", "delayMs", "priority", "attempts"},
		check: checkEnqueue, apply: applyEnqueue,
	},
	protocol.OpQueue: {
		needs: []string{"queue", "value"},
		check: checkQueueStep, apply: applyQueueStep,
	},
	protocol.OpIndex: {
		needs: []string{"collection", "value"},
		check: checkIndex, needed: indexCapabilities, apply: applyIndex,
	},
	protocol.OpDropIndex: {
		needs: []string{"collection", "value"},
		check: checkIndex, needed: indexCapabilities, apply: applyDropIndex,
	},
}

// patchSpec has a name as an update is a patch of each row.
var patchSpec = &opSpec{
	needs: []string{"collection", "key"}, may: []string{"value", "unset", "ifVersion", "ifExists", "ttlMs"},
	check: checkPatch, readsRow: true, singleWrite: true, keepsExpiry: true, apply: applyPatch,
}

func checkDocument(op *protocol.Op) (err error) {
	op.Value, err = protocol.CheckDocument(op.Value)
	return err
}

func checkInsert(op *protocol.Op) error {
	if op.Key == "" && !op.GenerateKey {
		return protocol.Errorf(protocol.Invalid, "insert needs a key that is not empty, or generateKey")
	} else if op.Key != "" && op.GenerateKey {
		return protocol.Errorf(protocol.Invalid, "insert takes either a key or generateKey")
	}
	return checkDocument(op)
}

// applyInsert returns the key, if that was generated.
func applyInsert(_ context.Context, tx *Tx, op *protocol.Op, _ protocol.Row) (key json.RawMessage, _ error) {
	if op.GenerateKey {
		key = jsondoc.AppendString(nil, op.Key)
	}
	return key, tx.PutRow(op.Collection, op.Key, op.Value)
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

// checkPatch sorts the fields to unset.
func checkPatch(op *protocol.Op) error {
	if len(op.Value) == 0 && len(op.Unset) == 0 {
		return protocol.Errorf(protocol.Invalid, "%s needs a value that is not empty, or fields to unset", op.Kind)
	} else if len(op.Value) == 0 {
		op.Value = json.RawMessage(`{}`)
	}
	err := checkDocument(op)
	for _, name := range op.Unset {
		err = cmp.Or(err, protocol.CheckText("field name", name, protocol.MaxKey))
	}
	if err != nil || len(op.Unset) == 0 {
		return err
	}
	op.Unset = slices.Compact(slices.Sorted(slices.Values(op.Unset)))
	if name, both := jsondoc.FieldAmong(op.Value, op.Unset); both {
		return protocol.Errorf(protocol.Invalid, "%s both sets and unsets the field %q", op.Kind, name)
	}
	return nil
}

func applyPatch(_ context.Context, tx *Tx, op *protocol.Op, old protocol.Row) (json.RawMessage, error) {
	value, err := protocol.Patch(old.Value, op.Value, op.Unset...)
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
	if err := tx.PutRow(op.Collection, op.Key, value); err != nil {
		return nil, err
	}
	return sum, tx.noteIncrement(op)
}

func checkDelete(op *protocol.Op) error {
	if (op.Key != "") == protocol.Selects(op) || op.Key != "" && len(op.Args)+len(op.OrderBy) > 0 {
		return protocol.Errorf(protocol.Invalid, "delete needs either a key that is not empty, or a filter in where")
	}
	if op.Key != "" {
		return nil
	}
	return checkSelection(op)
}

func applyDelete(_ context.Context, tx *Tx, op *protocol.Op, _ protocol.Row) (json.RawMessage, error) {
	if op.Key == "" {
		return tx.deleteSelected(op)
	}
	return nil, tx.DeleteRow(op.Collection, op.Key)
}

func checkCheck(op *protocol.Op) error {
	if op.IfVersion == nil && !op.IfExists {
		return protocol.Errorf(protocol.Invalid, "check needs ifVersion or ifExists")
	}
	return nil
}

func applyCheck(context.Context, *Tx, *protocol.Op, protocol.Row) (json.RawMessage, error) {
	return nil, nil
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
