package sqldriver

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
)

// enqueueText stands for an enqueue, as a sql.Tx does not give its connection away. Another
// driver finds a syntax error in it, and so says what is wrong. Its arguments are the
// database's path and the op as JSON.
const enqueueText = `"a job can be added only in a transaction of hostd's pool or driver"`

// Enqueue adds a job in a transaction on the database at a resolved path, and returns its id.
func Enqueue(ctx context.Context, tx *sql.Tx, path string, op protocol.Op) (int64, error) {
	if err := adapter.Validate("", []protocol.Op{op}); err != nil {
		return 0, err
	}
	encoded, err := protocol.Marshal(op)
	if err != nil {
		return 0, err
	}
	result, err := tx.ExecContext(ctx, enqueueText, path, []byte(encoded))
	if err != nil {
		return 0, protocol.Typed(err)
	}
	return result.LastInsertId()
}

type enqueued int64

func (id enqueued) LastInsertId() (int64, error) { return int64(id), nil }
func (enqueued) RowsAffected() (int64, error)    { return 1, nil }

func (c *conn) enqueue(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	var op protocol.Op
	switch {
	case len(args) != 2 || args[0].Value != c.member.Path():
		return nil, protocol.Errorf(protocol.Invalid, "the transaction is on %s, and the queue is in another database", c.member.Path())
	case c.state == aborted:
		return nil, errAborted
	case c.state != writing:
		return nil, protocol.Errorf(protocol.Invalid, "a job cannot be added in a transaction that is read-only, or has ended")
	}
	encoded, _ := args[1].Value.([]byte)
	err := json.Unmarshal(encoded, &op)
	if err == nil {
		err = c.tx.CheckFences(ctx)
	}
	var id int64
	if err == nil {
		defer c.noticeRollback()
		err = c.tx.Do(func(tx *adapter.Tx) (err error) { id, err = tx.Enqueue(op); return err })
	}
	return enqueued(id), err
}
