package adapter

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"

	"github.com/hostd/hostd/internal/jsondoc"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/query"
)

// This file has the ops that pick their rows by a query.

func checkSelection(op *protocol.Op) error {
	q, err := protocol.Selection(op)
	if err != nil {
		return err
	}
	return protocol.Select(op, q)
}

func selectionCapabilities(op *protocol.Op) []string {
	if !protocol.Selects(op) {
		return nil
	}
	q, _ := protocol.Selection(op) // the op was checked
	return append(formCapabilities(query.Forms(q.Where, q.OrderBy)), capabilityWhere)
}

// selectKeys returns those of a query's first rows, and whether there may be more.
func (tx *Tx) selectKeys(collection string, q query.Query) (keys []string, more bool, err error) {
	// Each page costs a search of what is left, so pages are large.
	const pageBytes, keyOverhead = 32 << 20, 16
	if err := tx.rekey(); err != nil {
		return nil, false, err
	}
	size := 0
	// No caller's context: an interrupt would roll back the whole batch.
	err = tx.queryAt(context.Background(), tx.now, collection, q, func(row protocol.Row) bool {
		keys, size = append(keys, row.Key), size+keyOverhead+len(row.Key)
		return size < pageBytes
	})
	return keys, size >= pageBytes, err
}

// deleteSelected returns how many rows it removed. Watchers hear of each.
func (tx *Tx) deleteSelected(op *protocol.Op) (json.RawMessage, error) {
	q, err := protocol.Selection(op)
	var deleted int
	for more := true; more && err == nil; {
		var keys []string
		keys, more, err = tx.selectKeys(op.Collection, q)
		for i := 0; i < len(keys) && err == nil; i++ {
			err = cmp.Or(tx.DeleteRow(op.Collection, keys[i]), tx.checkTime())
		}
		if deleted += len(keys); op.Limit != nil {
			q.Limit = new(*op.Limit - deleted)
		}
	}
	return strconv.AppendInt(nil, int64(deleted), 10), err
}

func checkUpdate(op *protocol.Op) error {
	if !protocol.Selects(op) {
		return protocol.Errorf(protocol.Invalid, "update needs a filter in where, or a limit; for all rows, the filter is true")
	}
	return cmp.Or(checkSelection(op), checkPatch(op))
}

var errLongUpdate = protocol.Errorf(protocol.Invalid, "an update returns the rows that it patches, and these are past the limit of 64 MiB: give it a limit")

// applyUpdate returns the rows as it has patched them.
func applyUpdate(ctx context.Context, tx *Tx, op *protocol.Op, _ protocol.Row) (json.RawMessage, error) {
	q, err := protocol.Selection(op)
	if err != nil {
		return nil, err
	}
	keys, more, err := tx.selectKeys(op.Collection, q)
	if err != nil {
		return nil, err
	} else if more {
		return nil, errLongUpdate
	}
	list := []byte{'['}
	for i, key := range keys {
		patch := &protocol.Op{Kind: protocol.OpPatch, Collection: op.Collection, Key: key, Value: op.Value, Unset: op.Unset, IfExists: true}
		if _, err := tx.applyOp(ctx, patchSpec, patch); err != nil {
			return nil, err
		}
		row, err := tx.Row(op.Collection, key)
		if err = cmp.Or(err, tx.checkTime()); err != nil {
			return nil, err
		}
		if i > 0 {
			list = append(list, ',')
		}
		list = append(jsondoc.AppendString(append(list, `{"key":`...), key), `,"value":`...)
		if list = append(append(list, row.Value...), '}'); len(list) > protocol.MaxCommit {
			return nil, errLongUpdate
		}
	}
	return append(list, ']'), nil
}
