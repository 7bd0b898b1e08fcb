package adapter

import (
	"cmp"
	"context"
	"database/sql/driver"
	"encoding/json"
	"strconv"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/query"
)

// The methods in this file read the list of indexes and then rely on it, so they
// must run in a transaction.

func (c *Conn) runQuery(ctx context.Context, s query.Statement, visit func(Record) bool) error {
	args := make([]driver.Value, len(s.Args))
	for i, arg := range s.Args {
		args[i] = arg
	}
	if err := c.createFilterFunction(); err != nil {
		return err
	}
	if argBytes(bind(nil, args)) <= maxKeptBytes {
		return c.QueryEach(ctx, s.SQL, args, visit)
	}
	return c.queryOnce(ctx, s.SQL, args, visit)
}

// queryOnce is QueryEach with a statement that the driver does not keep.
func (c *Conn) queryOnce(ctx context.Context, text string, args []driver.Value, visit func(Record) bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.db == nil {
		return protocol.Closed()
	}
	stmt, err := c.db.Prepare(text)
	if err != nil {
		return err
	}
	defer stmt.Close()
	rows, err := stmt.Query(ctx, bind(nil, args))
	if err != nil {
		return err
	}
	return c.drain(rows, visit)
}

// checkRepeats refuses a filter that could build a text of more than MaxCommit from one row.
func (c *Conn) checkRepeats(collection string, filter query.Expr) error {
	repeats := int64(filter.Repeats())
	if repeats*protocol.MaxDocument <= protocol.MaxCommit {
		return nil
	}
	largest, err := c.QueryRow(`SELECT max(octet_length(value)) FROM hostd_rows WHERE collection = ?`, collection)
	if err == nil && repeats*largest.Int(0) > protocol.MaxCommit {
		return protocol.Errorf(protocol.Invalid, "the filter joins a field to itself %d times, and %q has a row of %d bytes: that is past the limit of 64 MiB",
			repeats, collection, largest.Int(0))
	}
	return err
}

// createFilterFunction is left until the first query, which most commands never make.
func (c *Conn) createFilterFunction() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hasFilterFunction || c.db == nil {
		return nil
	}
	err := c.db.CreateFunction(query.CallName, query.Call)
	c.hasFilterFunction = err == nil
	return err
}

func (c *Conn) selectStatement(ctx context.Context, collection string, q query.Query) (query.Statement, error) {
	indexes, err := c.indexesOf(ctx, collection)
	if err = cmp.Or(err, c.checkRepeats(collection, q.Where)); err != nil {
		return query.Statement{}, err
	}
	return q.Select(collection, indexes)
}

// Query streams the rows of a valid query.
func (c *Conn) Query(ctx context.Context, collection string, q query.Query, visit func(protocol.Row) bool) error {
	s, err := c.selectStatement(ctx, collection, q)
	if err != nil {
		return err
	}
	return c.runQuery(ctx, s, func(r Record) bool {
		return visit(protocol.Row{Key: r.Text(0), Version: r.Int(1), Meta: r.Bytes(2), Value: r.Bytes(3)})
	})
}

// Count counts the rows that match.
func (c *Conn) Count(ctx context.Context, collection string, where query.Expr) (n int64, err error) {
	indexes, err := c.indexesOf(ctx, collection)
	if err = cmp.Or(err, c.checkRepeats(collection, where)); err != nil {
		return 0, err
	}
	err = c.runQuery(ctx, where.Count(collection, indexes), func(r Record) bool {
		n = r.Int(0)
		return true
	})
	return n, err
}

// QueryPlan returns the statement for a valid query, and SQLite's plan for it.
func (c *Conn) QueryPlan(ctx context.Context, collection string, q query.Query) (s query.Statement, steps []string, err error) {
	if s, err = c.selectStatement(ctx, collection, q); err != nil {
		return s, nil, err
	}
	err = c.runQuery(ctx, query.Statement{SQL: "EXPLAIN QUERY PLAN " + s.SQL, Args: s.Args}, func(r Record) bool {
		steps = append(steps, r.Text(3))
		return true
	})
	return s, steps, err
}

// keysToDelete returns the first keys that a filter matches, and whether there may be more.
func (tx *Tx) keysToDelete(collection string, filter query.Expr) (keys []string, more bool, err error) {
	// Each page costs a search of what is left, so pages are large.
	const pageBytes, keyOverhead = 32 << 20, 16
	size := 0
	// No caller's context: an interrupt would roll back the whole batch.
	err = tx.Query(context.Background(), collection, query.Query{Where: filter}, func(row protocol.Row) bool {
		keys, size = append(keys, row.Key), size+keyOverhead+len(row.Key)
		return size < pageBytes
	})
	return keys, size >= pageBytes, err
}

// deleteWhere returns how many rows it removed. Watchers hear of each.
func (tx *Tx) deleteWhere(op *protocol.Op) (json.RawMessage, error) {
	filter, err := op.Filter()
	var deleted int64
	for more := true; more && err == nil; {
		var keys []string
		keys, more, err = tx.keysToDelete(op.Collection, filter)
		for i := 0; i < len(keys) && err == nil; i++ {
			err = cmp.Or(tx.DeleteRow(op.Collection, keys[i]), tx.checkTime())
		}
		deleted += int64(len(keys))
	}
	return strconv.AppendInt(nil, deleted, 10), err
}
