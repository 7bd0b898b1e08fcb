package hostd

import (
	"context"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/leader"
	"github.com/hostd/hostd/internal/protocol"
)

// Receipt is the stored outcome of a commit. Its fields are:
//
//	ID        the commit's id
//	Version   the version that it took
//	Duplicate whether an earlier call had committed it under this id
//	Results   one JSON value an op, if any op returns something
type Receipt = protocol.Receipt

// CommitOption changes one commit.
type CommitOption func(*commitConfig)

type commitConfig struct {
	id        string
	ifVersion *int64
	ifSchema  *int64
}

// WithID gives a commit an id of the caller's choice, of up to 256 bytes. The
// same ops under the same id, from any process, return the first outcome, even
// a rejection, and are not applied again. Other ops under it are a conflict.
func WithID(id string) CommitOption { return func(c *commitConfig) { c.id = id } }

// IfVersion makes a commit of one op fail with ErrVersion unless its row has
// this version. 0 means that the row must not exist.
func IfVersion(version int64) CommitOption {
	return func(c *commitConfig) { c.ifVersion = &version }
}

// Validate returns the error that a commit would get for its ops and options
// alone, without a database.
func Validate(ops []Op, options ...CommitOption) error {
	_, err := newRequest(ops, options)
	return err
}

func newRequest(ops []Op, options []CommitOption) (*protocol.Request, error) {
	var config commitConfig
	for _, option := range options {
		option(&config)
	}
	if config.ifVersion != nil {
		if len(ops) != 1 {
			return nil, protocol.Errorf(protocol.Invalid, "the IfVersion option is for a commit of one op: set each op's own IfVersion")
		}
		ops = []Op{ops[0]}
		ops[0].IfVersion = config.ifVersion
	}
	request, err := adapter.NewRequest(config.id, ops)
	if err == nil && config.ifSchema != nil {
		for i := range ops {
			request.RequireSchema(ops[i].Collection, *config.ifSchema)
		}
	}
	return request, err
}

// request is the one place where ops become a request of this member.
func (db *DB) request(ctx context.Context, ops []Op, options []CommitOption) (*protocol.Request, error) {
	request, err := newRequest(ops, options)
	if err == nil {
		request.Fences = db.member.Writer.Fences(ctx)
		db.schemas.attach(request)
	}
	return request, err
}

// Commit applies ops, over any collections, whole or not at all. When it
// returns a receipt, the commit is durable and every member can read it.
func (db *DB) Commit(ctx context.Context, ops []Op, options ...CommitOption) (Receipt, error) {
	request, err := db.request(ctx, ops, options)
	if err != nil {
		return Receipt{}, err
	}
	return db.member.Commit(ctx, request)
}

// Send is Commit without the wait. A member's commits apply in the order of
// its calls, also across a failover. ctx governs the commit until its outcome.
// Send blocks only while 4,096 commits or 16 MiB are in flight.
func (db *DB) Send(ctx context.Context, ops []Op, options ...CommitOption) *Pending {
	request, err := db.request(ctx, ops, options)
	if err != nil {
		return &Pending{leader.Refused(err)}
	}
	return &Pending{db.member.Send(ctx, request)}
}

// Pending is a commit that was sent.
type Pending struct{ call *leader.Call }

// Wait returns what Commit would have. It may be called more than once.
func (p *Pending) Wait() (Receipt, error) { return p.call.Wait() }

// Receipt returns the outcome of the commit with this id: its receipt, the
// error that it was rejected with, or ErrNotFound.
func (db *DB) Receipt(ctx context.Context, id string) (Receipt, error) {
	outcome, err := read(ctx, db, func(c *adapter.Conn) (protocol.Outcome, error) { return c.Outcome(id) })
	if err != nil {
		return Receipt{}, err
	}
	return outcome.Receipt(id)
}
