// Package undo works out the ops that take back what some commits did to one row, and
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
type State struct {
	Value, Meta json.RawMessage
	// Expiry is in Unix milliseconds, or 0.
	Expiry int64
}

// Change is what one commit did to the row.
type Change struct {
	Before, Left State
	// Added has, by field, the sum of its increments. It may be nil.
	Added json.RawMessage
}

// Row is a row from which changes are being taken back, newest first.
type Row struct {
	// Start is the row as it is stored, and End as it is to be.
	Start, End State
	// Last is, for a row that is missing, how it was when it was deleted. Force brings that back.
	Last State
	// Force has conflicts overwritten, and not skipped.
	Force bool
	// Now is the time, in Unix milliseconds.
	Now int64

	// subtracted has, by field, the sum of what was added to take increments back.
	subtracted json.RawMessage
	forced     bool
}

// The values of a conflict's Row.
const (
	Changed   = "changed"
	Deleted   = "deleted"
	Created   = "created"
	Expired   = "expired"
	Duplicate = "duplicate"
)

// TakeBack changes End. It returns the conflict, without the row's name, if the row has changed in what the commit changed.
func (r *Row) TakeBack(change Change) (*model.UndoConflict, error) {
	in := inversion{Row: r, Change: change}
	var errs [3]error
	in.before, errs[0] = jsondoc.FieldsOf(change.Before.Value)
	in.left, errs[1] = jsondoc.FieldsOf(change.Left.Value)
	in.added, errs[2] = jsondoc.FieldsOf(change.Added)
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	var err error
	switch existed, remained := change.Before.Value != nil, change.Left.Value != nil; {
	case !existed && !remained:
	case !remained:
		err = in.deletion()
	case !existed:
		err = in.creation()
	default:
		err = in.edit()
	}
	return in.found, err
}

type inversion struct {
	*Row
	Change
	before, left, added jsondoc.Fields
	found               *model.UndoConflict
}

// conflict notes one, and reports whether to write all the same.
func (in *inversion) conflict(c model.UndoConflict) bool {
	in.found, in.forced = cmp.Or(in.found, &c), in.forced || in.Force
	return in.Force
}

// onlyCounts reports whether increments account for all of a row's fields, so that the commit was merely the first or last to use it.
func (in *inversion) onlyCounts(fields jsondoc.Fields) bool {
	return len(fields.Names) > 0 && !slices.ContainsFunc(fields.Names, func(name string) bool { return !in.incremented(name) })
}

func (in *inversion) hasPassed(expiry int64) bool { return expiry != 0 && expiry <= in.Now }

func (in *inversion) deletion() error {
	switch {
	case in.End.Value != nil && in.onlyCounts(in.before):
		return in.edit()
	case in.End.Value != nil && !in.conflict(model.UndoConflict{Row: Created}):
	case in.hasPassed(in.Before.Expiry) && !in.conflict(model.UndoConflict{Row: Expired}):
	default:
		if in.End = in.Before; in.hasPassed(in.End.Expiry) {
			in.End.Expiry = 0
		}
		for _, name := range in.before.Names {
			in.noteSubtraction(name)
		}
	}
	return nil
}

func (in *inversion) creation() error {
	if in.End.Value == nil {
		in.conflict(model.UndoConflict{Row: Deleted})
		return nil
	}
	now, err := jsondoc.FieldsOf(in.End.Value)
	if err != nil {
		return err
	}
	since := model.UndoConflict{Row: Changed, Fields: in.left.Differing(now, equal), Meta: !jsondoc.Same(in.Left.Meta, in.End.Meta)}
	untouched := since.Fields == nil && !since.Meta
	if !untouched && in.onlyCounts(in.left) {
		return in.edit()
	}
	if untouched || in.conflict(since) {
		in.Last, in.End = in.End, State{}
		for _, name := range in.left.Names {
			in.noteSubtraction(name)
		}
	}
	return nil
}

func (in *inversion) edit() error {
	changed, metaChanged := in.before.Differing(in.left, jsondoc.Same), !jsondoc.Same(in.Before.Meta, in.Left.Meta)
	if in.End.Value == nil {
		untouched := changed == nil && !metaChanged && in.Before.Expiry == in.Left.Expiry
		if untouched || !in.conflict(model.UndoConflict{Row: Deleted, Fields: changed, Meta: metaChanged}) {
			return nil
		} else if in.End = in.Last; in.End.Value == nil {
			in.End = in.Left
		}
	}
	since := model.UndoConflict{Row: Changed, Meta: metaChanged && !jsondoc.Same(in.Left.Meta, in.End.Meta)}
	var err error
	if since.Fields, err = in.restoreFields(changed); since.Fields != nil || since.Meta {
		in.conflict(since)
	}
	if metaChanged && (!since.Meta || in.Force) {
		in.End.Meta = in.Before.Meta
	}
	// An expiry that has passed would take the others' work with it.
	if in.End.Expiry == in.Left.Expiry && !in.hasPassed(in.Before.Expiry) {
		in.End.Expiry = in.Before.Expiry
	} else if in.hasPassed(in.End.Expiry) {
		in.End.Expiry = 0
	}
	return err
}

// restoreFields returns those that have changed since.
func (in *inversion) restoreFields(names []string) (conflicts []string, err error) {
	now, err := jsondoc.FieldsOf(in.End.Value)
	if err != nil {
		return nil, err
	}
	var restored jsondoc.Fields
	var removed []string
	for _, name := range names {
		value, asLeft := in.before.Values[name], equal(in.left.Values[name], now.Values[name])
		var difference json.RawMessage
		if in.incremented(name) && now.Values[name] != nil && (value != nil || !asLeft) { // a field that only the commit has used goes
			difference = jsondoc.Sum(now.Values[name], in.subtrahend(name))
		}
		switch {
		case difference != nil:
			value = difference
		case !asLeft:
			if conflicts = append(conflicts, name); !in.Force {
				continue
			}
		}
		if difference != nil || asLeft {
			in.noteSubtraction(name)
		}
		if value == nil {
			removed = append(removed, name)
		} else {
			restored.Set(name, value)
		}
	}
	patch, err := restored.Document()
	if slices.Sort(removed); err == nil {
		in.End.Value, err = jsondoc.Patch(in.End.Value, patch, removed...)
	}
	return conflicts, err
}

// incremented reports whether increments alone account for what the commit did to a field.
func (in *inversion) incremented(name string) bool {
	return explains(in.added.Values[name], in.before.Values[name], in.left.Values[name])
}

// explains reports whether adding a number, if there is one, takes a field from one value to another. A missing field counts as 0.
func explains(by, from, to json.RawMessage) bool {
	return by != nil && jsondoc.SameNumber(jsondoc.Sum(from, json.Number(by)), jsondoc.Sum(to, "0"))
}

func (in *inversion) subtrahend(name string) json.Number {
	return jsondoc.Negative(json.Number(in.added.Values[name]))
}

func (in *inversion) noteSubtraction(name string) {
	if !in.incremented(name) {
		return
	}
	if sums, _, err := jsondoc.Incr(in.subtracted, name, in.subtrahend(name)); err == nil { // past int64 it is written as a plain change
		in.subtracted = sums
	}
}

// equal takes 1.50 for 1.5, which is what an increment and its undo make of it.
func equal(a, b []byte) bool { return jsondoc.Same(a, b) || jsondoc.SameNumber(a, b) }
