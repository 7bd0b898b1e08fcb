package undo

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/hostd/hostd/adapter/model"
	"github.com/hostd/hostd/internal/jsondoc"
)

// Ops returns those that take the row from Start to End, but for its expiry, and without its name. On a synced
// collection they are replayed upstream, so they touch no more than they must, and are guarded where they replace a whole row.
func (r *Row) Ops() (ops []model.Op, err error) {
	switch {
	case r.Start.Value == nil && r.End.Value == nil:
		return nil, nil
	case r.End.Value == nil:
		return []model.Op{{Kind: "delete", IfExists: !r.forced}}, nil
	case r.Start.Value == nil:
		ops = []model.Op{{Kind: "insert", Value: r.End.Value}}
	default:
		if ops, err = r.fieldOps(); err != nil {
			return nil, err
		}
	}
	if !jsondoc.Same(r.Start.Meta, r.End.Meta) {
		ops = append(ops, model.Op{Kind: "meta", Value: json.RawMessage(cmp.Or(string(r.End.Meta), "null"))})
	}
	if ops == nil && r.Start.Expiry != r.End.Expiry { // an expiry belongs to a version of the row
		ops = []model.Op{{Kind: "patch", Value: json.RawMessage(`{}`)}}
	}
	return ops, nil
}

// Subtracted has, by field, what the ops amount to adding, also where they remove or restore a counter. It lets a redo add that back.
func (r *Row) Subtracted() json.RawMessage { return r.subtracted }

func (r *Row) fieldOps() (ops []model.Op, err error) {
	start, startErr := jsondoc.FieldsOf(r.Start.Value)
	end, endErr := jsondoc.FieldsOf(r.End.Value)
	sums, err := jsondoc.FieldsOf(r.subtracted)
	if err = cmp.Or(startErr, endErr, err); err != nil {
		return nil, err
	}
	patch := model.Op{Kind: "patch"}
	var values jsondoc.Fields
	for _, name := range start.Differing(end, jsondoc.Same) {
		switch value := end.Values[name]; {
		case value == nil:
			patch.Unset = append(patch.Unset, name)
		case explains(sums.Values[name], start.Values[name], value):
			ops = append(ops, model.Op{Kind: "incr", Field: name, By: json.Number(sums.Values[name])})
		default:
			values.Set(name, value)
		}
	}
	if values.Names == nil && patch.Unset == nil {
		return ops, nil
	}
	slices.Sort(patch.Unset)
	patch.Value, err = values.Document()
	return append(ops, patch), err
}
