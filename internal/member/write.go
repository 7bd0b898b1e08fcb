package member

import (
	"cmp"
	"context"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/leader"
	"github.com/hostd/hostd/writer"
)

// CommitOptions are what a caller adds to the ops of one commit.
type CommitOptions struct {
	ID                  string
	IfVersion, IfSchema *int64
	IfExists            bool
	TTLMs               *int64
	// FromSource says that the ops come from a feed, which may write an on-demand collection.
	FromSource bool
	protocol.Gated
}

// guard returns ops with the options for one op in their place.
func (o CommitOptions) guard(ops []protocol.Op) ([]protocol.Op, error) {
	if o.IfVersion == nil && !o.IfExists && o.TTLMs == nil {
		return ops, nil
	}
	if len(ops) != 1 {
		return nil, protocol.Errorf(protocol.Invalid, "IfVersion, IfExists and WithTTL are options for a commit of one op: set each op's own IfVersion, IfExists or TTLMs")
	}
	op := ops[0]
	op.IfVersion, op.IfExists, op.TTLMs = cmp.Or(o.IfVersion, op.IfVersion), o.IfExists || op.IfExists, cmp.Or(o.TTLMs, op.TTLMs)
	return []protocol.Op{op}, nil
}

// Validate returns the error that ops and options would get as a request of any member.
func Validate(ops []protocol.Op, options CommitOptions) error {
	ops, err := options.guard(ops)
	if err != nil {
		return err
	}
	return adapter.Validate(options.ID, ops)
}

// Request is the one place where ops become a request of this member. It adds
// the fences of ctx, and the schema versions that the member has declared.
func (m *Member) Request(ctx context.Context, ops []protocol.Op, options CommitOptions) (*protocol.Request, error) {
	ops, err := options.guard(ops)
	if err != nil {
		return nil, err
	}
	request, err := adapter.NewRequest(options.ID, ops)
	if err != nil {
		return nil, err
	}
	m.hintAtOps(ops)
	if !options.FromSource && !m.ReadOnly() {
		m.warnOfUnsent(ops)
	}
	request.Fences, request.By = m.Fences(ctx), m.config.Name
	for i := range request.Ops {
		collection := request.Ops[i].Collection
		if request.Ops[i].Kind == protocol.OpUndo {
			request.UndoSchemas = m.undoSchemas(options)
		} else if options.IfSchema != nil {
			request.RequireSchema(collection, *options.IfSchema)
		} else if version, declared := m.schemas.Load(collection); declared {
			request.RequireSchema(collection, version.(int64))
		}
	}
	return request, nil
}

// undoSchemas has all that an undo might need, as only the writer finds out what that writes.
func (m *Member) undoSchemas(options CommitOptions) map[string]int64 {
	if options.IfSchema != nil {
		return map[string]int64{"": *options.IfSchema}
	}
	declared := map[string]int64{}
	for collection, version := range m.schemas.Range {
		declared[collection.(string)] = version.(int64)
	}
	return declared
}

// DeclareSchema makes the member's later requests fail unless the collection is at this version.
func (m *Member) DeclareSchema(collection string, version int64) {
	m.schemas.Store(collection, version)
}

// Fences returns those that ctx carries for this database.
func (m *Member) Fences(ctx context.Context) []protocol.Fence { return m.writer.Fences(ctx) }

// Commit has a request committed, by whoever leads, and waits for the outcome.
func (m *Member) Commit(ctx context.Context, request *protocol.Request) (protocol.Receipt, error) {
	return m.router.Commit(ctx, request)
}

// Send makes a request, and has it committed without a wait for the outcome.
func (m *Member) Send(ctx context.Context, ops []protocol.Op, options CommitOptions) *leader.Call {
	request, err := m.Request(ctx, ops, options)
	if err == nil && options.Gate != nil {
		ctx, err = (*options.Gate)()
	}
	if err != nil {
		return leader.Refused(err)
	}
	return m.router.Send(ctx, request)
}

var errReadOnly = protocol.Errorf(protocol.Invalid, "the database was opened read-only")

// Update runs change in a write transaction in this process, and commits unless it fails.
func (m *Member) Update(ctx context.Context, change func(*adapter.Tx) error) error {
	if m.ReadOnly() {
		return errReadOnly
	}
	return m.writer.Update(ctx, change)
}

// SQLWriter is the part of the writer that users' own SQL needs. Its methods
// are documented on [writer.Writer].
type SQLWriter interface {
	Begin(ctx context.Context, conn *adapter.Conn) (*writer.Tx, error)
	Maintain(ctx context.Context, statement func() error) error
	Flush() error
	Trace() (trace writer.Trace, frames int64)
}

// SQLWriter returns the member's.
func (m *Member) SQLWriter() SQLWriter { return m.writer }
