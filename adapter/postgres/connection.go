package postgres

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wait"
)

// session implements protocol.Connection for one scope. It borrows a connection for
// each call, so calls may run at once. When its connections end it is woken once
// more, and every call fails: the caller connects again.
type session struct {
	upstream *Upstream
	conns    *connGroup
	scope    string
	identity string
	abilities
	wake wait.Signal
}

func (s *session) Wake() <-chan struct{} { return s.wake }

// withConn lends a connection. The pool drops one that comes back inside a
// transaction, which rolls that back.
func (s *session) withConn(ctx context.Context, work func(*pgx.Conn) error) error {
	if err := context.Cause(s.conns.ctx); err != nil {
		return err
	}
	conn, err := s.conns.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	if err := work(conn.Conn()); err != nil {
		return cmp.Or(context.Cause(s.conns.ctx), err)
	}
	return nil
}

const (
	beginRead = "BEGIN ISOLATION LEVEL REPEATABLE READ"
	// A plan is cached, and one made while the tables were empty would scan them for ever.
	indexesOnly = "SELECT set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)"

	headSQL = `SELECT u.format, u.identity, coalesce(s.seq, 0), coalesce(s.hash, 0),
		current_setting('transaction_read_only') = 'off' AND (
			SELECT bool_and(has_table_privilege(name, privilege)) FROM (VALUES
				('hostd.rows', 'INSERT'), ('hostd.rows', 'UPDATE'), ('hostd.rows', 'DELETE'),
				('hostd.scopes', 'INSERT'), ('hostd.scopes', 'UPDATE'),
				('hostd.log', 'INSERT'), ('hostd.changes', 'INSERT'), ('hostd.receipts', 'INSERT')) AS needed (name, privilege)),
		'hostd.scopes'::regclass::oid::bigint, to_jsonb(u) ? 'revision', to_jsonb(s) -> 'schemas'
		FROM hostd.upstream u LEFT JOIN hostd.scopes s ON s.scope = $1`

	logSQL = `SELECT l.seq, l.hash, coalesce(l.id, ''), l.request, c.collection, c.key, c.value::text
		FROM (SELECT *, sum(bytes) OVER (ORDER BY seq) AS total
			FROM hostd.log WHERE scope = $1 AND seq > $2 ORDER BY seq LIMIT $3) l
		LEFT JOIN LATERAL (SELECT * FROM hostd.changes WHERE scope = $1 AND seq = l.seq OFFSET 0) c ON true
		WHERE l.total <= $4::bigint ORDER BY l.seq`

	// Once a receipt is acknowledged, the log stands in for it.
	loggedSQL = ` UNION ALL SELECT l.id, l.request, l.seq, '', '' FROM unnest($2::text[]) AS wanted (id),
		LATERAL (SELECT * FROM hostd.log WHERE scope = $1 AND id = wanted.id OFFSET 0) l`
	receiptsSQL = `SELECT r.id, r.request, r.seq, r.code, r.message FROM unnest($2::text[]) AS wanted (id),
		LATERAL (SELECT * FROM hostd.receipts WHERE scope = $1 AND id = wanted.id OFFSET 0) r`
)

// queueHead reads the head, and fails if the server is no longer the one connected to.
func (s *session) queueHead(batch *pgx.Batch, head *protocol.Head) {
	batch.Queue(headSQL, s.scope).QueryRow(func(row pgx.Row) error {
		var found int
		if err := row.Scan(&found, &head.Identity, &head.Seq, &head.Hash, &head.Writable, &head.Edition, &head.HasSchemas, &head.Schemas); err != nil {
			return err
		}
		if head.Identity != s.identity {
			return protocol.Errorf(protocol.Failed, "the upstream's schema was replaced")
		} else if head.HasSchemas != s.revised {
			return protocol.Errorf(protocol.Failed, "the upstream's schema was upgraded or restored")
		}
		return checkFormat(found)
	})
}

func (s *session) send(ctx context.Context, batch *pgx.Batch) error {
	return explain(s.withConn(ctx, func(conn *pgx.Conn) error { return conn.SendBatch(ctx, batch).Close() }))
}

// sendSlow is send for statements whose cost grows with the scope.
func (s *session) sendSlow(ctx context.Context, batch *pgx.Batch) error {
	return explain(s.withConn(ctx, func(conn *pgx.Conn) error {
		defer allowLongSilence(conn)()
		return conn.SendBatch(ctx, batch).Close()
	}))
}

// Log reads the head and the transactions after a position from one snapshot.
func (s *session) Log(ctx context.Context, after int64, limit protocol.Limit) (protocol.Page, error) {
	var (
		page  protocol.Page
		batch pgx.Batch
	)
	batch.Queue(beginRead)
	batch.Queue(indexesOnly)
	s.queueHead(&batch, &page.Head)
	batch.Queue("SELECT (SELECT hash FROM hostd.log WHERE scope = $1 AND seq = $2)", s.scope, after).
		QueryRow(func(row pgx.Row) error { return row.Scan(&page.Before) })
	batch.Queue(logSQL, s.scope, after, limit.Count, limit.Bytes).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			var (
				logged          protocol.Logged
				collection, key *string
				value           []byte
			)
			if err := rows.Scan(&logged.Seq, &logged.Hash, &logged.ID, &logged.Request, &collection, &key, &value); err != nil {
				return err
			}
			if n := len(page.Transactions); n == 0 || page.Transactions[n-1].Seq != logged.Seq {
				page.Transactions = append(page.Transactions, logged)
			}
			if key != nil {
				last := &page.Transactions[len(page.Transactions)-1]
				last.Rows = append(last.Rows, protocol.RowState{RowID: protocol.RowID{Collection: *collection, Key: *key}, Value: value})
			}
		}
		return rows.Err()
	})
	batch.Queue("COMMIT")
	err := s.send(ctx, &batch)
	return page, err
}

// snapshotBatch bounds the bytes of a snapshot that are in memory at once.
const snapshotBatch = 4 << 20

// Snapshot passes all rows to each, in chunks, and returns the head that they are as of.
func (s *session) Snapshot(ctx context.Context, each func([]protocol.RowState, int64) error) (protocol.Head, error) {
	var (
		head  protocol.Head
		total int64
		batch pgx.Batch
	)
	batch.Queue(beginRead)
	batch.Queue(indexesOnly)
	s.queueHead(&batch, &head)
	batch.Queue("SELECT count(*) FROM hostd.rows WHERE scope = $1", s.scope).QueryRow(func(row pgx.Row) error { return row.Scan(&total) })
	batch.Queue("SELECT collection, key, value::text FROM hostd.rows WHERE scope = $1 ORDER BY collection, key", s.scope).Query(func(rows pgx.Rows) error {
		var chunk []protocol.RowState
		size := 0
		for rows.Next() {
			var row protocol.RowState
			if err := rows.Scan(&row.Collection, &row.Key, &row.Value); err != nil {
				return err
			}
			chunk = append(chunk, row)
			if size += rowSize(row); size >= snapshotBatch {
				if err := each(chunk, total); err != nil {
					return err
				}
				chunk, size = nil, 0
			}
		}
		if rows.Err() != nil || chunk == nil {
			return rows.Err()
		}
		return each(chunk, total)
	})
	batch.Queue("COMMIT")
	err := s.sendSlow(ctx, &batch)
	return head, err
}

// rowSize is what a row counts towards a limit; hostd.write counts alike.
func rowSize(row protocol.RowState) int {
	return 128 + len(row.Collection) + len(row.Key) + len(row.Value)
}

func (s *session) queueReceipts(batch *pgx.Batch, ids []string, each func(protocol.Verdict)) {
	query := receiptsSQL
	if s.revised {
		query += loggedSQL
	}
	batch.Queue(query, s.scope, ids).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			var (
				verdict       protocol.Verdict
				code, message string
			)
			if err := rows.Scan(&verdict.ID, &verdict.Request, &verdict.Seq, &code, &message); err != nil {
				return err
			}
			if verdict.Seq == 0 {
				verdict.Err = protocol.Coded(protocol.Conflict, code, "%s", message)
			}
			each(verdict)
		}
		return rows.Err()
	})
}

// Receipts returns the stored verdicts of those ids that have one.
func (s *session) Receipts(ctx context.Context, ids []string) ([]protocol.Verdict, error) {
	var batch pgx.Batch
	verdicts := map[string]protocol.Verdict{}
	batch.Queue(indexesOnly)
	s.queueReceipts(&batch, ids, func(v protocol.Verdict) { verdicts[v.ID] = v })
	err := s.sendSlow(ctx, &batch)
	return slices.Collect(maps.Values(verdicts)), err
}
