package adapter

import (
	"cmp"
	"context"
	"database/sql/driver"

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
	text := `SELECT ifnull(max(octet_length(value)), 0) FROM hostd_rows WHERE collection = ?1`
	if c.pastAt != nil {
		text = `SELECT max((` + text + `), (SELECT ifnull(max(octet_length(old_value)), 0) FROM hostd_history WHERE collection = ?1))`
	}
	largest, err := c.QueryRow(text, collection)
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

// table is a collection as a query finds it at a time, in Unix milliseconds.
func (c *Conn) table(ctx context.Context, now int64, collection string, where query.Expr) (t query.Table, err error) {
	if t.Collection, t.At = collection, c.pastAt; t.At != nil {
		if err := c.checkPast(collection, "", *t.At); err != nil {
			return t, err
		}
		return t, c.checkRepeats(collection, where)
	}
	indexes, err := c.Indexes(ctx, collection)
	if err = cmp.Or(err, c.checkRepeats(collection, where)); err != nil {
		return t, err
	}
	for _, index := range indexes {
		if index.keyed == nil {
			t.Native = append(t.Native, index.Index)
		} else if index.Ready() {
			t.Keyed, t.Renumbered = append(t.Keyed, index.keyed), t.Renumbered || index.renumbered
		}
	}
	if len(t.Keyed) > 0 {
		if t.Stale, err = c.hasStale(collection); err != nil {
			return t, err
		}
	}
	expired, err := c.hasExpired(collection, now)
	if expired {
		t.ExpiredBy = now
	}
	return t, err
}

func (c *Conn) selectStatement(ctx context.Context, now int64, collection string, q query.Query) (query.Statement, error) {
	t, err := c.table(ctx, now, collection, q.Where)
	if err != nil {
		return query.Statement{}, err
	}
	if q.Grouping != nil {
		q = query.Query{Where: q.Where}
	}
	return t.Select(q)
}

// Query streams the rows of a valid query, or its groups.
func (c *Conn) Query(ctx context.Context, collection string, q query.Query, visit func(protocol.Row) bool) error {
	now := c.now()
	if q.Grouping == nil {
		return c.queryAt(ctx, now, collection, q, visit)
	}
	tally := query.NewTally(q.Grouping, false)
	err := c.queryAt(ctx, now, collection, q, func(row protocol.Row) bool {
		tally.Put(row.Key, row.Value)
		return true
	})
	if err == nil {
		tally.Each(q, func(key string, doc []byte) bool { return visit(protocol.Row{Key: key, Value: doc}) })
	}
	return err
}

func (c *Conn) queryAt(ctx context.Context, now int64, collection string, q query.Query, visit func(protocol.Row) bool) error {
	s, err := c.selectStatement(ctx, now, collection, q)
	if err != nil {
		return err
	}
	return c.runQuery(ctx, s, func(r Record) bool {
		return visit(protocol.Row{Key: r.Text(0), Version: r.Int(1), Meta: r.Bytes(2), Value: r.Bytes(3)})
	})
}

// Count counts the rows that match.
func (c *Conn) Count(ctx context.Context, collection string, where query.Expr) (n int64, err error) {
	t, err := c.table(ctx, c.now(), collection, where)
	if err != nil {
		return 0, err
	}
	err = c.runQuery(ctx, t.Count(where), func(r Record) bool {
		n = r.Int(0)
		return true
	})
	return n, err
}

// QueryPlan returns the statement for a valid query, and SQLite's plan for it.
func (c *Conn) QueryPlan(ctx context.Context, collection string, q query.Query) (s query.Statement, steps []string, err error) {
	if s, err = c.selectStatement(ctx, c.now(), collection, q); err != nil {
		return s, nil, err
	}
	err = c.runQuery(ctx, query.Statement{SQL: "EXPLAIN QUERY PLAN " + s.SQL, Args: s.Args}, func(r Record) bool {
		steps = append(steps, r.Text(3))
		return true
	})
	return s, steps, err
}

// Reading runs reads that see what the transaction has written.
func (tx *Tx) Reading(read func(*Conn) error) error {
	if err := tx.rekey(); err != nil {
		return err
	}
	tx.readsAt = tx.now
	defer func() { tx.readsAt = 0 }()
	return read(tx.conn)
}
