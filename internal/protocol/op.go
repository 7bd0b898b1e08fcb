package protocol

import (
	"encoding/json"
	"strings"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// OpKind names what an op does, and what a change did.
type OpKind string

// The kinds of op. What each takes and does is in the adapter's table of ops.
const (
	OpPut      OpKind = "put"
	OpInsert   OpKind = "insert"
	OpPatch    OpKind = "patch"
	OpIncr     OpKind = "incr"
	OpDelete   OpKind = "delete"
	OpTruncate OpKind = "truncate"
	OpMeta     OpKind = "meta"
	OpSQL      OpKind = "sql"

	// These two describe an index in Value, and are never changes.
	OpIndex     OpKind = "index"
	OpDropIndex OpKind = "dropIndex"
)

// Op is one step of a commit. Programs can call its methods through the root's
// alias, so what only hostd needs of it is a function.
type Op struct {
	Kind       OpKind            `json:"op" msgpack:"op"`
	Collection string            `json:"collection,omitempty" msgpack:"c,omitempty"`
	Key        string            `json:"key,omitempty" msgpack:"k,omitempty"`
	Value      json.RawMessage   `json:"value,omitempty" msgpack:"v,omitempty"`
	Where      json.RawMessage   `json:"where,omitempty" msgpack:"where,omitempty"`
	Field      string            `json:"field,omitempty" msgpack:"field,omitempty"`
	By         json.Number       `json:"by,omitempty" msgpack:"by,omitempty"`
	Name       string            `json:"name,omitempty" msgpack:"name,omitempty"`
	IfVersion  *int64            `json:"ifVersion,omitempty" msgpack:"if,omitempty"`
	SQL        string            `json:"sql,omitempty" msgpack:"sql,omitempty"`
	Args       []json.RawMessage `json:"args,omitempty" msgpack:"args,omitempty"`

	err error // from building the op; the commit reports it
}

// WithValue returns op with value encoded as its Value.
func WithValue(op Op, value any) Op {
	op.Value, op.err = Marshal(value)
	return op
}

// WithError returns an op that fails its commit with err, if that is not nil.
func WithError(op Op, err error) Op {
	op.err = err
	return op
}

// BuildError returns the error that WithValue or WithError left in an op.
func BuildError(op *Op) error { return op.err }

// Key is a row's key in JSON: a string, or an integer that stands for its
// decimal text.
type Key string

// UnmarshalJSON implements json.Unmarshaler.
func (k *Key) UnmarshalJSON(data []byte) error {
	switch kind := jsontext.Value(data).Kind(); {
	case kind == '"':
		return jsonv2.Unmarshal(data, (*string)(k))
	case kind == '0' && !strings.ContainsAny(string(data), ".eE"):
		*k = Key(data)
		return nil
	}
	return Errorf(Invalid, "a key must be text or an integer, not %.40s", data)
}

// UnmarshalJSON refuses unknown fields: a misspelt ifVersion must not turn a
// guarded write into a blind one.
func (o *Op) UnmarshalJSON(data []byte) error {
	type Fields Op
	var wire struct {
		Fields
		Key Key            `json:"key"`
		By  jsontext.Value `json:"by"`
	}
	if err := DecodeStrict(data, &wire); err != nil {
		return err
	}
	*o = Op(wire.Fields)
	o.Key, o.By = string(wire.Key), json.Number(wire.By)
	return nil
}

// AppendFieldNames appends the JSON names of the fields that are set, besides the kind.
func AppendFieldNames(names []string, o *Op) []string {
	for _, f := range [...]struct {
		name string
		set  bool
	}{
		{"collection", o.Collection != ""},
		{"key", o.Key != ""},
		{"value", len(o.Value) > 0},
		{"where", len(o.Where) > 0},
		{"field", o.Field != ""},
		{"by", o.By != ""},
		{"name", o.Name != ""},
		{"ifVersion", o.IfVersion != nil},
		{"sql", o.SQL != ""},
		{"args", len(o.Args) > 0},
	} {
		if f.set {
			names = append(names, f.name)
		}
	}
	return names
}

// CheckKey validates a row's key.
func CheckKey(key string) error { return CheckText("key", key, MaxKey) }

// CheckCollection validates a collection's name.
func CheckCollection(name string) error { return CheckText("collection name", name, MaxName) }

// CheckText validates text of 1 to limit bytes of UTF-8; what names it in errors.
func CheckText(what, text string, limit int) error {
	if len(text) == 0 || len(text) > limit {
		return Errorf(Invalid, "the %s has %d bytes; the limit is 1 to %d", what, len(text), limit)
	}
	if !utf8.ValidString(text) {
		return Errorf(Invalid, "the %s %q is not valid UTF-8", what, text)
	}
	return nil
}
