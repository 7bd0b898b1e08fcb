package model

import (
	"encoding/json"

	"github.com/hostd/hostd/internal/jsondoc"
)

// RowID names a row.
type RowID struct{ Collection, Key string }

// Write is an op on one row, in the form that is replayed upstream. A migration
// starts with one of the kind "schema", which has no key, and the new version as its value.
// A commit made before that is confirmed starts with "afterSchema".
type Write struct {
	Kind       OpKind          `json:"op"`
	Collection string          `json:"collection"`
	Key        string          `json:"key"`
	Value      json.RawMessage `json:"value,omitzero"`
	Field      string          `json:"field,omitzero"`
	By         json.RawMessage `json:"by,omitzero"`
	// If is the fingerprint of the value that the row must have.
	If string `json:"if,omitzero"`
	// Adopt lets a write find its own value: two machines may start with the same row, or send it again.
	Adopt bool `json:"adopt,omitzero"`
	// AnySchema, on a transaction's first write, lets it through whatever the upstream's schema versions.
	AnySchema bool `json:"anySchema,omitzero"`
}

// Row names the row that w changes.
func (w *Write) Row() RowID { return RowID{w.Collection, w.Key} }

// Check reports whether w's precondition fails on a row that has current.
func (w *Write) Check(current []byte) error {
	if w.Adopt && jsondoc.Fingerprint(current) == jsondoc.Fingerprint(w.Value) {
		return nil
	}
	if w.If != "" && w.If != jsondoc.Fingerprint(current) {
		return errorf(conflict, "version", "row %q of %q has changed upstream since it was read", w.Key, w.Collection)
	}
	if w.Kind == "insert" && current != nil {
		return errorf(conflict, "exists", "row %q of %q already exists upstream", w.Key, w.Collection)
	}
	return nil
}

// Apply returns what w makes of a row that has current, precondition aside.
func (w *Write) Apply(current []byte) ([]byte, error) {
	switch w.Kind {
	case "put", "insert":
		if w.Adopt && jsondoc.Fingerprint(current) == jsondoc.Fingerprint(w.Value) {
			return current, nil
		}
		return w.Value, nil
	case "patch":
		next, err := jsondoc.Patch(current, w.Value)
		return next, documentError(err)
	case "incr":
		next, _, err := jsondoc.Incr(current, w.Field, json.Number(w.By))
		return next, documentError(err)
	case "delete":
		return nil, nil
	case "check":
		return current, nil
	default:
		return nil, errorf(failed, "unsupported", "this build cannot replay the op %q: upgrade hostd", w.Kind)
	}
}
