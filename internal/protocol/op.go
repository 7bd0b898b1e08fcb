package protocol

import (
	"unicode/utf8"

	"github.com/hostd/hostd/adapter/model"
	"github.com/hostd/hostd/internal/jsondoc"
)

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
	OpUpdate   OpKind = "update"
	OpCheck    OpKind = "check"
	OpEnqueue  OpKind = "enqueue"
	OpUndo     OpKind = "undo"
	// OpQueue is all else that is done to a queue: see [QueueStep].
	OpQueue OpKind = "queue"
	// OpJob is only a change: the job Key of the queue Name has come to the state in Value.
	OpJob OpKind = "job"

	// OpSchema is only heard by observers, and is a write to the upstream: a migration takes the collection to the version in Value.
	OpSchema OpKind = "schema"
	// OpAfterSchema is only such a write, and does nothing: its transaction follows that migration.
	OpAfterSchema OpKind = "afterSchema"

	// These two describe an index in Value, and are never changes.
	OpIndex     OpKind = "index"
	OpDropIndex OpKind = "dropIndex"
)

// WithValue returns op with value encoded as its Value.
func WithValue(op Op, value any) Op {
	var err error
	op.Value, err = Marshal(value)
	return model.WithError(op, err)
}

// Key is a row's key in JSON: a string, or an integer that stands for its
// decimal text.
type Key string

// UnmarshalJSON implements json.Unmarshaler.
func (k *Key) UnmarshalJSON(data []byte) error {
	key, err := jsondoc.Key(data)
	*k = Key(key)
	return documentError(err)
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
		{"unset", len(o.Unset) > 0},
		{"orderBy", len(o.OrderBy) > 0},
		{"limit", o.Limit != nil},
		{"offset", o.Offset != 0},
		{"generateKey", o.GenerateKey},
		{"ttlMs", o.TTLMs != nil},
		{"ifExists", o.IfExists},
		{"ifChanges", o.IfChanges != nil},
		{"queue", o.Queue != ""},
		{"delayMs", o.DelayMs != 0},
		{"priority", o.Priority != 0},
		{"attempts", o.Attempts != 0},
		{"versions", len(o.Versions) > 0},
		{"force", o.Force},
		{"partial", o.Partial},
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
