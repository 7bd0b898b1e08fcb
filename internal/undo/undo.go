// Package undo works out the ops that take back what one commit did to one row, and
// leave alone what others have done to it since. It knows no database.
package undo

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/hostd/hostd/adapter/model"
	"github.com/hostd/hostd/internal/jsondoc"
)

// State is a row at one time. A missing one has no Value.
type State struct{ Value, Meta json.RawMessage }

// Row is all that an undo needs to know of a row.
type Row struct {
	// Before is the row as the commit found it, Left as it left it, and Now as it is.
	Before, Left, Now State
	// Added has, by field, the sum of the commit's increments. It may be nil.
	Added json.RawMessage
}

// Plan is how a row is taken back. The ops and the conflict lack the row's name.
type Plan struct {
	Ops []model.Op
	// Conflict is nil unless the row has changed in what the commit changed.
	Conflict *model.UndoConflict
}

// The values of a conflict's Row.
const (
	Changed = "changed"
	Deleted = "deleted"
	Created = "created"
)

// Invert plans the undo of a row. With force the ops overwrite what is in conflict; otherwise they skip it.
func Invert(row Row, force bool) (Plan, error) {
	in := inversion{Row: row, force: force}
	var errs [4]error
	in.before, errs[0] = jsondoc.FieldsOf(row.Before.Value)
	in.left, errs[1] = jsondoc.FieldsOf(row.Left.Value)
	in.now, errs[2] = jsondoc.FieldsOf(row.Now.Value)
	in.added, errs[3] = jsondoc.FieldsOf(row.Added)
	if err := cmp.Or(errs[:]...); err != nil {
		return Plan{}, err
	}
	var err error
	switch existed, remained := row.Before.Value != nil, row.Left.Value != nil; {
	case !existed && !remained:
	case !remained:
		in.deletion()
	case !existed:
		err = in.creation()
	default:
		err = in.edit()
	}
	return in.plan, err
}

type inversion struct {
	Row
	before, left, now, added jsondoc.Fields
	force                    bool
	plan                     Plan
}

func (in *inversion) do(op model.Op) { in.plan.Ops = append(in.plan.Ops, op) }

// conflict notes one, and reports whether to write all the same.
func (in *inversion) conflict(c model.UndoConflict) bool {
	in.plan.Conflict = &c
	return in.force
}

func (in *inversion) deletion() {
	if in.Now.Value == nil || in.conflict(model.UndoConflict{Row: Created}) {
		in.restoreRow()
	}
}

// restoreRow inserts if it can, so that on a synced collection it cannot replace another machine's row.
func (in *inversion) restoreRow() {
	if in.Now.Value == nil {
		in.do(model.Op{Kind: "insert", Value: in.Before.Value})
	} else {
		in.do(model.Op{Kind: "put", Value: in.Before.Value})
	}
	in.restoreMeta()
}

func (in *inversion) restoreMeta() {
	if jsondoc.Same(in.Now.Meta, in.Before.Meta) {
		return
	}
	op := model.Op{Kind: "meta", Value: in.Before.Meta}
	if op.Value == nil {
		op.Value = json.RawMessage("null")
	}
	in.do(op)
}

func (in *inversion) creation() error {
	if in.Now.Value == nil {
		in.conflict(model.UndoConflict{Row: Deleted})
		return nil
	}
	since := model.UndoConflict{Row: Changed, Fields: in.left.Differing(in.now, equal), Meta: !jsondoc.Same(in.Left.Meta, in.Now.Meta)}
	isCounter := len(in.left.Names) > 0 && !slices.ContainsFunc(in.left.Names, func(name string) bool { return !in.incremented(name) })
	switch {
	case since.Fields == nil && !since.Meta:
		in.do(model.Op{Kind: "delete", IfExists: true}) // when synced, that guards the row's value
	case isCounter: // the commit merely was the first to add to it
		return in.edit()
	case in.conflict(since):
		in.do(model.Op{Kind: "delete"})
	}
	return nil
}

func (in *inversion) edit() error {
	changed, metaChanged := in.before.Differing(in.left, jsondoc.Same), !jsondoc.Same(in.Before.Meta, in.Left.Meta)
	if in.Now.Value == nil {
		if (changed != nil || metaChanged) && in.conflict(model.UndoConflict{Row: Deleted, Fields: changed, Meta: metaChanged}) {
			in.restoreRow()
		}
		return nil
	}
	since := model.UndoConflict{Row: Changed, Meta: metaChanged && !jsondoc.Same(in.Left.Meta, in.Now.Meta)}
	var restore []string
	for _, name := range changed {
		if by, ok := in.subtraction(name); ok {
			in.do(model.Op{Kind: "incr", Field: name, By: by})
			continue
		}
		untouched := equal(in.left.Values[name], in.now.Values[name])
		if !untouched {
			since.Fields = append(since.Fields, name)
		}
		if untouched || in.force {
			restore = append(restore, name)
		}
	}
	if since.Fields != nil || since.Meta {
		in.conflict(since)
	}
	if metaChanged && (!since.Meta || in.force) {
		in.restoreMeta()
	}
	return in.restoreFields(restore)
}

func (in *inversion) restoreFields(names []string) (err error) {
	if len(names) == 0 {
		return nil
	}
	patch := model.Op{Kind: "patch"}
	var values jsondoc.Fields
	for _, name := range names {
		if value := in.before.Values[name]; value != nil {
			values.Set(name, value)
		} else {
			patch.Unset = append(patch.Unset, name)
		}
	}
	slices.Sort(patch.Unset)
	patch.Value, err = values.Document()
	in.do(patch)
	return err
}

// incremented reports whether increments alone account for what the commit did to a field.
func (in *inversion) incremented(name string) bool {
	by := in.added.Values[name]
	return by != nil && jsondoc.SameNumber(jsondoc.Sum(in.before.Values[name], json.Number(by)), in.left.Values[name])
}

// subtraction returns what to add to a field, if that is how it is taken back.
func (in *inversion) subtraction(name string) (by json.Number, ok bool) {
	now := in.now.Values[name]
	onlyTheCommits := in.before.Values[name] == nil && equal(now, in.left.Values[name]) // then the field goes
	if !in.incremented(name) || now == nil || onlyTheCommits {
		return "", false
	}
	by = jsondoc.Negative(json.Number(in.added.Values[name]))
	return by, jsondoc.Sum(now, by) != nil
}

// equal takes 1.50 for 1.5, which is what an increment and its undo make of it.
func equal(a, b []byte) bool { return jsondoc.Same(a, b) || jsondoc.SameNumber(a, b) }
