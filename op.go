package hostd

import (
	"encoding/json"
	"strconv"

	"github.com/hostd/hostd/internal/protocol"
)

// Op is one step of a commit. Build one with the functions below, or decode it
// from JSON such as {"op":"put","collection":"todos","key":"a","value":{}}.
// To guard an op on one row, set its IfVersion field: op.IfVersion = new(row.Version).
type Op = protocol.Op

// OpKind is the type of Op.Kind and Change.Op.
type OpKind = protocol.OpKind

// The kinds of op. A change is OpPut, OpDelete, OpTruncate, OpMeta or OpSQL.
const (
	OpPut      = protocol.OpPut
	OpInsert   = protocol.OpInsert
	OpPatch    = protocol.OpPatch
	OpIncr     = protocol.OpIncr
	OpDelete   = protocol.OpDelete
	OpTruncate = protocol.OpTruncate
	OpMeta     = protocol.OpMeta
	OpSQL      = protocol.OpSQL
)

// Put creates or replaces a row, and keeps its metadata. The value must encode
// as a JSON object; a json.RawMessage is taken as it is.
func Put(collection, key string, value any) Op {
	return protocol.WithValue(Op{Kind: OpPut, Collection: collection, Key: key}, value)
}

// Insert creates a row. It is a conflict if the key exists.
func Insert(collection, key string, value any) Op {
	return protocol.WithValue(Op{Kind: OpInsert, Collection: collection, Key: key}, value)
}

// Patch replaces the top-level fields given, and creates a missing row.
func Patch(collection, key string, fields any) Op {
	return protocol.WithValue(Op{Kind: OpPatch, Collection: collection, Key: key}, fields)
}

// Incr adds to a top-level field; a missing row or field counts as 0. Its
// result is the sum. For a fraction, set the op's By field.
func Incr(collection, key, field string, by int64) Op {
	return Op{Kind: OpIncr, Collection: collection, Key: key, Field: field, By: json.Number(strconv.FormatInt(by, 10))}
}

// Delete removes a row. A missing one is no error.
func Delete(collection, key string) Op { return Op{Kind: OpDelete, Collection: collection, Key: key} }

// Truncate removes all rows of a collection, and keeps its metadata.
func Truncate(collection string) Op { return Op{Kind: OpTruncate, Collection: collection} }

// SetRowMeta sets the metadata of a row, which must exist. nil removes it.
func SetRowMeta(collection, key string, value any) Op {
	return protocol.WithValue(Op{Kind: OpMeta, Collection: collection, Key: key}, value)
}

// SetMeta sets an entry of a collection's metadata. nil removes it.
func SetMeta(collection, name string, value any) Op {
	return protocol.WithValue(Op{Kind: OpMeta, Collection: collection, Name: name}, value)
}
