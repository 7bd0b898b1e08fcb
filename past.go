package hostd

import (
	"context"
	"iter"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/query"
)

// Past is a collection as it was at one version. Its methods are as those of [Collection],
// but its queries use no index. Each is ErrHistoryGone if what it needs is not kept.
type Past[T any] struct{ rows Collection[T] }

// At returns the collection as the commit with this version left it. See [Collection.KeepHistory].
func (c *Collection[T]) At(version int64) *Past[T] {
	return &Past[T]{Collection[T]{db: c.db, name: c.name, past: &pastReader{c.db.member, version}}}
}

// Get returns a row, or ErrNotFound if it did not exist then.
func (p *Past[T]) Get(ctx context.Context, key string) (Row[T], error) { return p.rows.Get(ctx, key) }

// All streams the rows in the order of their keys.
func (p *Past[T]) All(ctx context.Context) iter.Seq2[Row[T], error] { return p.Query(ctx, Query{}) }

// Query streams q's rows.
func (p *Past[T]) Query(ctx context.Context, q Query) iter.Seq2[Row[T], error] {
	return p.rows.Query(ctx, q)
}

// Page returns all of q's rows at once, and how to go on past its limit.
func (p *Past[T]) Page(ctx context.Context, q Query) (Page[T], error) { return p.rows.Page(ctx, q) }

// Count counts the rows that match a filter, or all if it is empty.
func (p *Past[T]) Count(ctx context.Context, where string, args ...any) (int64, error) {
	return p.rows.Count(ctx, where, args...)
}

// pastReader is the reader of a Past.
type pastReader struct {
	member  *member.Member
	version int64
}

func (r *pastReader) Snapshot(ctx context.Context, read func(c *adapter.Conn, version int64) error) error {
	return r.Read(ctx, func(c *adapter.Conn) error { return read(c, r.version) })
}

func (r *pastReader) Read(ctx context.Context, read func(*adapter.Conn) error) error {
	return r.member.Snapshot(ctx, func(c *adapter.Conn, _ int64) error { return c.InPast(r.version, read) })
}

func (r *pastReader) Query(ctx context.Context, collection string, q query.Query) (rows []protocol.Row, version int64, err error) {
	ctx, done := r.member.Interruptible(ctx)
	defer done()
	err = r.Read(ctx, func(c *adapter.Conn) error {
		rows = nil // the read may be repeated
		return c.Query(ctx, collection, q, func(row protocol.Row) bool {
			rows = append(rows, row)
			return true
		})
	})
	return rows, r.version, member.WhyInterrupted(ctx, err)
}
