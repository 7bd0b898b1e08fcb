package protocol

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// OpKind names what an op does, and what a change did.
type OpKind string

// The kinds of op.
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

// Op is one step of a commit.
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

// opShape lists the fields that a kind of op needs, and the others it may have.
type opShape struct{ needs, may []string }

var shapes = map[OpKind]opShape{
	OpPut:      {[]string{"collection", "key", "value"}, []string{"ifVersion"}},
	OpInsert:   {[]string{"collection", "key", "value"}, []string{"ifVersion"}},
	OpPatch:    {[]string{"collection", "key", "value"}, []string{"ifVersion"}},
	OpIncr:     {[]string{"collection", "key", "field"}, []string{"by", "ifVersion"}},
	OpDelete:   {[]string{"collection"}, []string{"key", "where", "args", "ifVersion"}},
	OpTruncate: {[]string{"collection"}, nil},
	OpMeta:     {[]string{"collection", "value"}, []string{"key", "name", "ifVersion"}},
	OpSQL:      {[]string{"sql"}, []string{"args"}},

	OpIndex:     {[]string{"collection", "value"}, nil},
	OpDropIndex: {[]string{"collection", "value"}, nil},
}

// present appends the names of the fields that are set.
func (o *Op) present(names []string) []string {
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

func (o *Op) checkShape() error {
	shape, ok := shapes[o.Kind]
	if !ok {
		return Errorf(Invalid, "unknown op %.40q: use one of %s", o.Kind, strings.Join(opKinds(), ", "))
	}
	given := o.present(make([]string, 0, 8))
	for _, name := range shape.needs {
		if !slices.Contains(given, name) {
			return Errorf(Invalid, "%s needs a %s that is not empty", o.Kind, name)
		}
	}
	for _, name := range given {
		if !slices.Contains(shape.needs, name) && !slices.Contains(shape.may, name) {
			return Errorf(Invalid, "%s takes no %s", o.Kind, name)
		}
	}
	return nil
}

// check validates the op and brings it into the form that is stored, without
// changing memory that it shares with the caller.
func (o *Op) check() (err error) {
	if err := cmp.Or(o.err, o.checkShape()); err != nil {
		return err
	}
	if o.Collection != "" {
		err = CheckCollection(o.Collection)
	}
	if o.Key != "" {
		err = cmp.Or(err, CheckKey(o.Key))
	}
	if err != nil {
		return err
	}
	if o.IfVersion != nil {
		if *o.IfVersion < 0 || o.Key == "" {
			return Errorf(Invalid, "ifVersion needs a key and a version of 0 or more")
		}
		o.IfVersion = new(*o.IfVersion)
	}
	switch o.Kind {
	case OpPut, OpInsert, OpPatch:
		o.Value, err = CheckDocument(o.Value)
	case OpIncr:
		o.By = cmp.Or(o.By, "1")
		if _, ok := decimal(string(o.By)); !ok || !jsontext.Value(o.By).IsValid() {
			return Errorf(Invalid, "incr needs a number within int64 to add, not %.40s", o.By)
		}
		err = CheckText("field name", o.Field, MaxKey)
	case OpMeta:
		if (o.Key == "") == (o.Name == "") {
			return Errorf(Invalid, "meta needs either a key, for a row, or a name, for the collection")
		}
		if o.Value, err = CheckValue(o.Value); err == nil && o.Name != "" {
			err = CheckText("metadata name", o.Name, MaxKey)
		}
	case OpDelete:
		err = o.checkDelete()
	case OpIndex, OpDropIndex:
		err = o.checkIndex()
	case OpSQL:
		o.Args, err = CheckSQL(o.SQL, o.Args)
	}
	return err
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
