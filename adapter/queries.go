package adapter

import (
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
	return c.QueryEach(ctx, s.SQL, args, visit)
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
	if err != nil {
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
	if err != nil {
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

// keysToDelete returns the keys that the filter of a delete matches.
func (tx *Tx) keysToDelete(op *protocol.Op) (keys []string, err error) {
	filter, err := op.Filter()
	if err != nil {
		return nil, err
	}
	// No caller's context: an interrupt would roll back the whole batch.
	err = tx.Query(context.Background(), op.Collection, query.Query{Where: filter}, func(row protocol.Row) bool {
		keys = append(keys, row.Key)
		return true
	})
	return keys, err
}

// deleteWhere returns how many rows it removed. Watchers hear of each.
func (tx *Tx) deleteWhere(op *protocol.Op) (json.RawMessage, error) {
	keys, err := tx.keysToDelete(op)
	for i := 0; i < len(keys) && err == nil; i++ {
		err = tx.DeleteRow(op.Collection, keys[i])
	}
	return strconv.AppendInt(nil, int64(len(keys)), 10), err
}
