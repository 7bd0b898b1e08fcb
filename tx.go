package hostd

import (
	"context"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/query"
)

// Tx is a transaction on collections. Use it through [Collection.In].
type Tx struct{ txn *member.Txn }

// Tx runs work once, and makes one commit of all that it has written, unless it returns an
// error: that is returned as it is. Its reads see its own writes, and nobody else writes
// meanwhile, so keep it short. It is rolled back as soon as ctx ends.
//
// A write that is refused, by a conflict for one, ends the transaction: later calls, and Tx
// itself, return that error. So read first, as what was read stays true.
func (db *DB) Tx(ctx context.Context, work func(tx *Tx) error) error {
	var tx Tx
	err := db.member.RunTxn(ctx, func(txn *member.Txn) error { tx.txn = txn; return work(&tx) })
	if err == nil && tx.txn.AddedIndex() {
		db.buildIndexes(ctx)
	}
	return err
}

// Apply adds ops, other than SQL, to the transaction. The receipt has their results,
// and the version and the id that its commit will have.
func (tx *Tx) Apply(ctx context.Context, ops ...Op) (Receipt, error) {
	return tx.txn.Apply(ctx, ops, member.CommitOptions{})
}

// In returns the collection as a transaction of its DB sees and writes it. Query and All
// then read the whole result first, so that the loop can write. Live, Wait, Migrate and
// what concerns sources stay outside the transaction.
func (c *Collection[T]) In(tx *Tx) *Collection[T] {
	return &Collection[T]{db: c.db, name: c.name, tx: tx.txn}
}

// reader is a member, a transaction of one, or its view of the past.
type reader interface {
	Read(ctx context.Context, read func(*adapter.Conn) error) error
	Snapshot(ctx context.Context, read func(c *adapter.Conn, version int64) error) error
	Query(ctx context.Context, collection string, q query.Query) ([]protocol.Row, int64, error)
}

func (c *Collection[T]) reads() reader {
	if c.tx != nil {
		return c.tx
	} else if c.past != nil {
		return c.past
	}
	return c.db.member
}

func (c *Collection[T]) queryInTx(ctx context.Context, q Query, yield func(Row[T], error) bool) {
	compiled, err := c.compile(q)
	var stored []protocol.Row
	if err == nil {
		stored, _, err = c.tx.Query(ctx, c.name, compiled)
	}
	if err != nil {
		yield(Row[T]{}, err)
		return
	}
	for _, row := range stored {
		if !yield(c.decode(row)) {
			return
		}
	}
}
