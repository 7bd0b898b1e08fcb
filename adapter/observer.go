package adapter

import (
	"cmp"
	"context"

	"github.com/hostd/hostd/internal/protocol"
)

// Observer keeps tables of its own in step with the commits of one transaction.
// It writes in that transaction, so its tables and the rows are durable together
// or not at all.
//
// Each commit is any number of calls of Op and Row, and then Log or Drop. An
// observer should gather in memory and write only in Log: the commit may yet be
// rejected, and not every commit has a savepoint to go back to. If the whole
// transaction is rolled back, the observer hears nothing and is not used again.
//
// Observers are called in the order in which [NewFile] got them. They must not
// change hostd_rows, or log commits.
type Observer interface {
	// Op is called before an op is applied, once its preconditions have passed.
	// An error of the kind Conflict, Invalid or NotFound rejects the request; any
	// other fails the transaction.
	Op(op *protocol.Op) error
	// IgnoresPuts allows that puts to a collection come with no call of Op or Row, which is faster.
	IgnoresPuts(collection string) bool
	// WantsRows is asked before each change to a collection's documents, and says
	// whether to call Row for it. That costs a read of the row.
	WantsRows(collection string) bool
	// Row is called for each document that is put or deleted, by an op or not. A
	// missing row has version 0 and no value. Its errors are as Op's, except that
	// it cannot reject a request of one op with a key, which has no savepoint:
	// there the transaction fails. Refuse those in Op.
	//
	// Rows that change by plain SQL are not reported: see [Tx.DropChanges].
	Row(collection string, before, after protocol.Row) error
	// Log is called once the commit is sure to apply, just before the log gets it.
	// Any error fails the transaction.
	Log(commit protocol.Entry) error
	// Drop forgets the commit under way, which was rejected.
	Drop()
}

// NewObserver makes the observer of a transaction. It is called for every
// transaction, so it must be cheap.
type NewObserver func(*Tx) Observer

func (tx *Tx) observeOp(op *protocol.Op) error {
	for _, o := range tx.observers {
		if err := o.Op(op); err != nil {
			return err
		}
	}
	return nil
}

// rowObservers are those that want to hear of one change.
type rowObservers []Observer

func (tx *Tx) rowObservers(collection string) (wanting rowObservers) {
	for _, o := range tx.observers {
		if o.WantsRows(collection) {
			wanting = append(wanting, o)
		}
	}
	return wanting
}

func (wanting rowObservers) tell(collection string, before, after protocol.Row) error {
	for _, o := range wanting {
		if err := o.Row(collection, before, after); err != nil {
			return err
		}
	}
	return nil
}

// beforeChange returns who wants to hear of a change to a row and, if anyone does, the row.
func (tx *Tx) beforeChange(collection, key string) (wanting rowObservers, before protocol.Row, err error) {
	if wanting = tx.rowObservers(collection); len(wanting) > 0 {
		before, err = tx.Row(collection, key)
	}
	return wanting, before, err
}

// observeTruncate reports each row as deleted, while it is still there to read.
func (tx *Tx) observeTruncate(collection string) error {
	wanting := tx.rowObservers(collection)
	if len(wanting) == 0 {
		return nil
	}
	var refusal error
	err := tx.Rows(context.Background(), collection, func(before protocol.Row) bool {
		refusal = wanting.tell(collection, before, protocol.Row{Key: before.Key})
		return refusal == nil
	})
	return cmp.Or(err, refusal)
}

func (tx *Tx) observeLog(commit protocol.Entry) error {
	for _, o := range tx.observers {
		if err := o.Log(commit); err != nil {
			return err
		}
	}
	return nil
}
