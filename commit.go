package hostd

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/adapter/model"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wait"
	"github.com/hostd/hostd/leader"
)

// Receipt is the stored outcome of a commit. See [model.Receipt] for its fields.
type Receipt = model.Receipt

// CommitOption changes one commit.
type CommitOption func(*commitConfig)

type commitConfig struct{ member.CommitOptions }

func commitOptions(options []CommitOption) member.CommitOptions {
	if len(options) == 0 {
		return member.CommitOptions{} // config escapes, and most commits need none
	}
	var config commitConfig
	for _, option := range options {
		option(&config)
	}
	return config.CommitOptions
}

// WithID gives a commit an id of the caller's choice, of up to 256 bytes. The
// same ops under the same id, from any process, return the first outcome, even
// a rejection, and are not applied again. Other ops under it are a conflict.
func WithID(id string) CommitOption { return func(c *commitConfig) { c.ID = id } }

// IfVersion makes a commit of one op fail with ErrVersion unless its row has
// this version. 0 means that the row must not exist.
func IfVersion(version int64) CommitOption {
	return func(c *commitConfig) { c.IfVersion = &version }
}

// IfExists makes a commit of one op a conflict, with the code "missing", if its row does not exist.
func IfExists() CommitOption { return func(c *commitConfig) { c.IfExists = true } }

// WithTTL has the row of a lone put, insert or patch expire so long after the commit,
// rounded up to milliseconds. From then on it is missing, and soon it is deleted.
func WithTTL(ttl time.Duration) CommitOption {
	return func(c *commitConfig) { c.TTLMs = new(wait.Milliseconds(ttl)) }
}

// Validate returns the error that a commit would get for its ops and options
// alone, without a database.
func Validate(ops []Op, options ...CommitOption) error {
	return member.Validate(ops, commitOptions(options))
}

// Commit applies ops, over any collections, whole or not at all. When it
// returns a receipt, the commit is durable and every member can read it.
func (db *DB) Commit(ctx context.Context, ops []Op, options ...CommitOption) (Receipt, error) {
	request, err := db.member.Request(ctx, ops, commitOptions(options))
	if err != nil {
		return Receipt{}, err
	}
	receipt, err := db.member.Commit(ctx, request)
	if err == nil && addsIndex(ops) {
		db.buildIndexes(ctx)
	}
	return receipt, err
}

// Send is Commit without the wait. A member's commits apply in the order of
// its calls, also across a failover. ctx governs the commit until its outcome.
// Send blocks only while 4,096 commits or 16 MiB are in flight.
func (db *DB) Send(ctx context.Context, ops []Op, options ...CommitOption) *Pending {
	pending := &Pending{call: db.member.Send(ctx, ops, commitOptions(options))}
	if addsIndex(ops) {
		pending.build = new(func() { db.buildIndexes(ctx) })
	}
	return pending
}

// Pending is a commit that was sent.
type Pending struct {
	call  *leader.Call
	build *func() // a pointer keeps the type comparable
}

// Wait returns what Commit would have. It may be called more than once.
func (p *Pending) Wait() (Receipt, error) {
	receipt, err := p.call.Wait()
	if err == nil && p.build != nil {
		(*p.build)()
	}
	return receipt, err
}

// Receipt returns the outcome of the commit with this id: its receipt, the
// error that it was rejected with, or ErrNotFound.
func (db *DB) Receipt(ctx context.Context, id string) (Receipt, error) {
	outcome, err := member.Read(ctx, db.member, func(c *adapter.Conn) (protocol.Outcome, error) { return c.Outcome(id) })
	if err != nil {
		return Receipt{}, err
	}
	return outcome.Receipt(id)
}

// Op is one step of a commit. Build one with the functions below, or decode it
// from JSON such as {"op":"put","collection":"todos","key":"a","value":{}}.
// To guard an op on one row, set its IfVersion field: op.IfVersion = new(row.Version).
type Op = model.Op

// OpKind is the type of Op.Kind and Change.Op.
type OpKind = model.OpKind

// The kinds of op. A change is OpPut, OpDelete, OpTruncate, OpMeta, OpSQL or OpJob.
const (
	OpPut      = protocol.OpPut
	OpInsert   = protocol.OpInsert
	OpPatch    = protocol.OpPatch
	OpIncr     = protocol.OpIncr
	OpDelete   = protocol.OpDelete
	OpTruncate = protocol.OpTruncate
	OpMeta     = protocol.OpMeta
	OpSQL      = protocol.OpSQL
	OpUpdate   = protocol.OpUpdate
	OpCheck    = protocol.OpCheck
	OpEnqueue  = protocol.OpEnqueue
	OpUndo     = protocol.OpUndo
	// OpJob is only a change: the job whose id is Key, in the queue Name, has come to the state in Value.
	OpJob = protocol.OpJob
)

// Put creates or replaces a row, keeps its metadata and clears its expiry. The value
// must encode as a JSON object; a json.RawMessage is taken as it is.
func Put(collection, key string, value any) Op {
	return protocol.WithValue(Op{Kind: OpPut, Collection: collection, Key: key}, value)
}

// Insert creates a row. It is ErrExists if the key exists.
func Insert(collection, key string, value any) Op {
	return protocol.WithValue(Op{Kind: OpInsert, Collection: collection, Key: key}, value)
}

// Add creates a row under a new key, which is its result. Such keys are UUIDs that sort by time.
func Add(collection string, value any) Op {
	return protocol.WithValue(Op{Kind: OpInsert, Collection: collection, GenerateKey: true}, value)
}

// Patch replaces the top-level fields given, and creates a missing row.
func Patch(collection, key string, fields any) Op {
	return protocol.WithValue(Op{Kind: OpPatch, Collection: collection, Key: key}, fields)
}

// Unset is a patch that removes top-level fields.
func Unset(collection, key string, fields ...string) Op {
	return Op{Kind: OpPatch, Collection: collection, Key: key, Unset: fields}
}

// Check fails its commit with ErrVersion unless a row has this version; 0 is no row. It writes nothing.
func Check(collection, key string, version int64) Op {
	return Op{Kind: OpCheck, Collection: collection, Key: key, IfVersion: &version}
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

// SetMeta sets one name in a collection's metadata. nil removes it.
func SetMeta(collection, name string, value any) Op {
	return protocol.WithValue(Op{Kind: OpMeta, Collection: collection, Name: name}, value)
}
