package protocol

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash"
	"slices"
	"strconv"
	"sync"

	"github.com/hostd/hostd/internal/jsondoc"
)

// Request is a commit on its way to the writer. Times are Unix nanoseconds.
type Request struct {
	ID   string `msgpack:"id"`
	Hash []byte `msgpack:"hash"`
	Ops  []Op   `msgpack:"ops"`
	// Fences are the terms that must still be current for the commit to apply.
	Fences []Fence `msgpack:"fences,omitempty"`
	// Schemas are the versions that collections must be at for the commit to apply.
	Schemas map[string]int64 `msgpack:"schemas,omitempty"`
	// UndoSchemas are Schemas for the collections that an undo turns out to write. The name "" stands for all.
	UndoSchemas map[string]int64 `msgpack:"undoSchemas,omitempty"`
	// Epochs are the reset epochs that collections must still be in.
	Epochs map[string]int64 `msgpack:"epochs,omitempty"`
	// By is the sender's name, for history.
	By string `msgpack:"by,omitempty"`

	// Sender and Seq place the request in its member's order. The sender has
	// seen the outcome of all its requests up to Confirmed.
	Sender    int64 `msgpack:"sender"`
	Seq       int64 `msgpack:"seq"`
	Confirmed int64 `msgpack:"confirmed,omitempty"`
	// Chosen says that the caller gave the id, so that it may come again from anyone.
	Chosen   bool  `msgpack:"chosen,omitempty"`
	Deadline int64 `msgpack:"deadline"`

	// FirstSent is set on a resend. If an earlier send was committed, it has
	// a version above After.
	FirstSent int64 `msgpack:"firstSent,omitempty"`
	After     int64 `msgpack:"after,omitempty"`
}

// Fence ties a commit to one term of a role.
type Fence struct {
	Role string `msgpack:"role"`
	Term int64  `msgpack:"term"`
}

// opOverhead is what an op counts towards MaxCommit besides its text.
const opOverhead = 64

// MaxOps is the most ops, with their arguments, that fit MaxCommit.
const MaxOps = MaxCommit / opOverhead

// InOp says which of a commit's ops an error came from, if there are several.
func InOp(index, count int, err error) error {
	if count == 1 {
		return err
	}
	return AsError(fmt.Errorf("op %d: %w", index+1, err))
}

// OpSize is what an op counts towards MaxCommit.
func OpSize(o *Op) int {
	size := opOverhead + len(o.Collection) + len(o.Key) + len(o.Value) + len(o.Where) + len(o.Field) + len(o.By) + len(o.Name) + len(o.SQL) + len(o.OrderBy) + len(o.Queue) + 8*len(o.Versions)
	for _, name := range o.Unset {
		size += opOverhead + len(name)
	}
	for _, arg := range o.Args {
		size += opOverhead + len(arg)
	}
	return size
}

// Size is what the request counts towards MaxCommit.
func (r *Request) Size() int {
	size := 0
	for i := range r.Ops {
		size += OpSize(&r.Ops[i])
	}
	return size
}

// RequireSchema adds to Schemas. An op on no collection has no version to require.
func (r *Request) RequireSchema(collection string, version int64) {
	if collection == "" {
		return
	}
	if r.Schemas == nil {
		r.Schemas = map[string]int64{}
	}
	r.Schemas[collection] = version
}

// AddFences adds those of fences that the request lacks.
func (r *Request) AddFences(fences []Fence) {
	for _, fence := range fences {
		if !slices.Contains(r.Fences, fence) {
			r.Fences = append(slices.Clip(r.Fences), fence) // the list may be a context's
		}
	}
}

// HasSQL reports whether any op is a user's statement.
func (r *Request) HasSQL() bool {
	return slices.ContainsFunc(r.Ops, func(op Op) bool { return op.Kind == OpSQL })
}

// Hash identifies checked ops whatever the white space, escapes and key order
// of their JSON. Receipts store it, so it may never change for existing ops:
// a new field gets a new tag, and adds nothing while it is empty.
func Hash(ops []Op) []byte {
	scratch := hashScratch.Get().(*hasher)
	sum, buf := scratch.sum, scratch.buf[:0]
	sum.Reset()
	defer hashScratch.Put(scratch)
	text := func(tag byte, value string) {
		if value != "" {
			buf = append(binary.AppendUvarint(append(buf, tag), uint64(len(value))), value...)
		}
	}
	value := func(tag byte, raw []byte) {
		if len(raw) > 0 {
			buf = append(jsondoc.AppendCanonical(append(buf, tag), raw), 0)
		}
	}
	number := func(tag byte, n *int64) {
		if n != nil {
			text(tag, strconv.FormatInt(*n, 10))
		}
	}
	nonZero := func(tag byte, n int64) {
		if n != 0 {
			text(tag, strconv.FormatInt(n, 10))
		}
	}
	flag := func(tag byte, set bool) {
		if set {
			text(tag, "true")
		}
	}
	for i := range ops {
		op := &ops[i]
		buf = buf[:0]
		text('o', string(op.Kind))
		text('c', op.Collection)
		text('k', op.Key)
		value('v', op.Value)
		text('f', op.Field)
		text('b', string(op.By))
		text('n', op.Name)
		number('i', op.IfVersion)
		text('s', op.SQL)
		for _, arg := range op.Args {
			value('a', arg)
		}
		value('w', op.Where)
		for _, name := range op.Unset {
			text('u', name)
		}
		value('O', op.OrderBy)
		if op.Limit != nil {
			text('l', strconv.Itoa(*op.Limit))
		}
		nonZero('F', int64(op.Offset))
		flag('g', op.GenerateKey)
		number('t', op.TTLMs)
		flag('e', op.IfExists)
		number('C', op.IfChanges)
		text('q', op.Queue)
		nonZero('D', op.DelayMs)
		nonZero('p', int64(op.Priority))
		nonZero('A', int64(op.Attempts))
		for _, version := range op.Versions {
			nonZero('V', version)
		}
		flag('X', op.Force)
		flag('P', op.Partial)
		sum.Write(buf)
	}
	return bytes.Clone(sum.Sum(buf[:0])[:16])
}

type hasher struct {
	sum hash.Hash
	buf [1024]byte
}

var hashScratch = sync.Pool{New: func() any { return &hasher{sum: sha256.New()} }}

// GeneratedID is the id of a request whose caller chose none. The ids of one
// sender sort by seq.
func GeneratedID(sender, seq int64) string {
	var raw [8]byte
	id := make([]byte, 0, 29)
	id = append(hex.AppendEncode(id, binary.BigEndian.AppendUint64(raw[:0], uint64(sender))), '-')
	return string(hex.AppendEncode(id, binary.BigEndian.AppendUint64(raw[:0], uint64(seq))[2:]))
}

// LooksGenerated reports whether id has the form that GeneratedID gives.
func LooksGenerated(id string) bool {
	if len(id) != 29 || id[16] != '-' {
		return false
	}
	_, err := hex.DecodeString(id[:16] + id[17:])
	return err == nil
}
