package postgres

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/hostd/hostd/internal/protocol"
)

// Submit implements protocol.Connection.
func (s *session) Submit(ctx context.Context, transactions []protocol.Transaction) ([]protocol.Verdict, error) {
	return s.Send(ctx, protocol.Submission{Transactions: transactions})
}

// Send replays ops in Go, with the code that applied them locally, so that
// both sides arrive at the same bytes. The whole batch is one transaction of
// two round trips: lock and read, then write and commit.
func (s *session) Send(ctx context.Context, sub protocol.Submission) ([]protocol.Verdict, error) {
	if !s.prunes {
		sub.Machine = ""
	}
	if len(sub.Transactions)+len(sub.Declared) == 0 {
		return nil, s.acknowledge(ctx, sub)
	}
	verdicts, err := s.submit(ctx, sub)
	// A constraint or trigger of the server's owner fails the whole batch: halve it down to the culprit.
	for refused(err) && len(sub.Transactions) > 1 {
		sub.Transactions = sub.Transactions[:len(sub.Transactions)/2]
		verdicts, err = s.submit(ctx, sub)
	}
	if refusal, ok := errors.AsType[refusedWrite](err); ok && len(sub.Transactions) == 1 {
		culprit := sub.Transactions[0]
		culprit.Rejection = protocol.Coded(protocol.Conflict, protocol.CodeRefused, "the upstream refused it: %s (SQLSTATE %s)", refusal.Message, refusal.Code)
		sub.Transactions = []protocol.Transaction{culprit}
		verdicts, err = s.submit(ctx, sub)
	}
	if denied(err) {
		return nil, protocol.Coded(protocol.Failed, protocol.CodeReadOnly, "the upstream does not let this role write: %w", err)
	}
	return verdicts, explain(err)
}

// acknowledgeSQL notes how far receipts have gone, which tells an older copy of the machine's file
// that it may lack some. Rejections stay, as nothing else keeps a late copy of one from applying.
const acknowledgeSQL = `WITH gone AS (DELETE FROM hostd.receipts WHERE scope = $1 AND machine = $2 AND seq BETWEEN 1 AND $3 RETURNING seq)
	INSERT INTO hostd.machines AS m SELECT $1, $2, max(seq) FROM gone HAVING count(*) > 0
	ON CONFLICT (scope, machine) DO UPDATE SET acknowledged = greatest(m.acknowledged, excluded.acknowledged)`

func (s *session) acknowledge(ctx context.Context, sub protocol.Submission) error {
	if sub.Machine == "" {
		return nil
	}
	var batch pgx.Batch
	batch.Queue(indexesOnly)
	batch.Queue(acknowledgeSQL, s.scope, sub.Machine, sub.Cursor)
	return s.sendSlow(ctx, &batch)
}

const (
	// The server ends the transaction of a machine that stalls with the head locked.
	writeSettings = `SELECT set_config('hostd.writing', 'on', true), set_config('idle_in_transaction_session_timeout', $1, true),
		set_config('lock_timeout', $2, true), set_config('hostd.schemas_checked', 'on', true),
		set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)`

	rowsSQL = `SELECT r.collection, r.key, r.value::text FROM unnest($2::text[], $3::text[]) AS wanted (collection, key),
		LATERAL (SELECT * FROM hostd.rows WHERE scope = $1 AND collection = wanted.collection AND key = wanted.key OFFSET 0) r`

	// slowUpload is the lowest rate, in bytes a second, that an upload is given time for.
	slowUpload = 32 << 10
)

func (s *session) queueRows(batch *pgx.Batch, wanted rowColumns, each func(protocol.RowState)) {
	batch.Queue(rowsSQL, s.scope, wanted.collections, wanted.keys).Query(func(rows pgx.Rows) error {
		var row protocol.RowState
		_, err := pgx.ForEachRow(rows, []any{&row.Collection, &row.Key, &row.Value}, func() error {
			each(row)
			return nil
		})
		return err
	})
}

func milliseconds(d time.Duration) string { return strconv.FormatInt(max(1, d.Milliseconds()), 10) }

// queueUnseen looks at what the log has gained since the machine's cursor.
func (s *session) queueUnseen(batch *pgx.Batch, sub protocol.Submission, r *replay) {
	if sub.Machine != "" {
		batch.Queue(`SELECT EXISTS (SELECT FROM hostd.machines WHERE scope = $1 AND machine = $2 AND acknowledged > $3)
			AND NOT EXISTS (SELECT FROM hostd.log WHERE scope = $1 AND seq = $3 + 1)`, s.scope, sub.Machine, sub.Cursor).QueryRow(func(row pgx.Row) error {
			var untraceable bool
			if err := row.Scan(&untraceable); err != nil || !untraceable {
				return err
			}
			return protocol.Errorf(protocol.Failed, "the upstream's log was compacted meanwhile")
		})
	}
	if len(sub.Transactions) > 0 && sub.Transactions[0].Migration != nil {
		batch.Queue(`SELECT EXISTS (SELECT FROM hostd.changes WHERE scope = $1 AND seq > $2 AND collection = $3)
			OR (SELECT count(*) FROM hostd.log WHERE scope = $1 AND seq > $2) <> (SELECT seq - $2 FROM hostd.scopes WHERE scope = $1)`,
			s.scope, sub.Cursor, sub.Transactions[0].Migration.Collection).QueryRow(func(row pgx.Row) error { return row.Scan(&r.changedSinceCursor) })
	}
}

func (s *session) submit(ctx context.Context, sub protocol.Submission) ([]protocol.Verdict, error) {
	transactions := sub.Transactions
	r := replay{rows: map[protocol.RowID][]byte{}, receipts: map[string]protocol.Verdict{}, tainted: map[protocol.RowID]bool{}, strict: sub.Strict}
	var (
		ids    []string
		wanted rowColumns
		size   int
	)
	for _, t := range transactions {
		ids = append(ids, t.ID)
		for i := range t.Writes {
			row := t.Writes[i].Row()
			size += len(t.Writes[i].Value)
			if _, seen := r.rows[row]; !seen {
				r.rows[row] = nil
				wanted.add(protocol.RowState{RowID: row})
			}
		}
	}
	var read pgx.Batch
	read.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	read.Queue(indexesOnly)
	silence := max(s.upstream.silence, sub.Patience)
	read.Queue(writeSettings, milliseconds(silence+time.Duration(size/slowUpload)*time.Second), milliseconds(silence*9/10))
	read.Queue("SELECT hostd.lock($1)", s.scope)
	s.queueHead(&read, &r.head)
	s.queueReceipts(&read, ids, func(v protocol.Verdict) { r.receipts[v.ID] = v })
	s.queueRows(&read, wanted, r.keep)
	s.queueUnseen(&read, sub, &r)

	var verdicts []protocol.Verdict
	err := s.withConn(ctx, func(conn *pgx.Conn) error {
		defer allowSilence(conn, silence)()
		if err := conn.SendBatch(ctx, &read).Close(); err != nil {
			return err
		}
		var failure error
		r.reread = func(id protocol.RowID) (value []byte) {
			var one rowColumns
			var batch pgx.Batch
			one.add(protocol.RowState{RowID: id})
			s.queueRows(&batch, one, func(row protocol.RowState) { value = row.Value })
			failure = cmp.Or(failure, conn.SendBatch(ctx, &batch).Close())
			return value
		}
		for _, version := range sub.Declared {
			r.declare(version)
		}
		for _, t := range transactions {
			if verdicts = append(verdicts, r.decide(t)); failure != nil {
				return failure
			} else if r.size > submitBytes {
				break
			}
		}
		return markRefusal(conn.SendBatch(ctx, r.store(s.scope, sub)).Close())
	})
	if err != nil {
		return nil, err
	}
	return verdicts, nil
}

// rowColumns is rows as the arrays that unnest takes.
type rowColumns struct {
	collections, keys []string
	values            [][]byte
}

func (c *rowColumns) add(row protocol.RowState) {
	c.collections, c.keys, c.values = append(c.collections, row.Collection), append(c.keys, row.Key), append(c.values, row.Value)
}

// store returns the statements that write the outcome and commit.
func (r *replay) store(scope string, sub protocol.Submission) *pgx.Batch {
	var batch pgx.Batch
	if len(r.logged) > 0 {
		r.queueLog(&batch, scope)
	}
	var (
		ids, codes, messages []string
		requests             [][]byte
		seqs                 []int64
	)
	for _, v := range r.decided {
		why := cmp.Or(v.Err, &protocol.Error{})
		ids, requests, seqs = append(ids, v.ID), append(requests, v.Request), append(seqs, v.Seq)
		codes, messages = append(codes, why.Code), append(messages, string(bytes.ToValidUTF8([]byte(why.Message), nil)))
	}
	const receipts = " FROM unnest($2::text[], $3::bytea[], $4::bigint[], $5::text[], $6::text[])"
	if sub.Machine == "" {
		batch.Queue("INSERT INTO hostd.receipts SELECT $1, *"+receipts, scope, ids, requests, seqs, codes, messages)
	} else {
		batch.Queue(acknowledgeSQL, scope, sub.Machine, sub.Cursor)
		batch.Queue("INSERT INTO hostd.receipts SELECT $1, *, $7::text"+receipts, scope, ids, requests, seqs, codes, messages, sub.Machine)
	}
	if r.schemasChanged {
		schemas, _ := json.Marshal(r.head.Schemas) // it has only numbers and booleans
		batch.Queue("UPDATE hostd.scopes SET schemas = $2::text::jsonb WHERE scope = $1", scope, string(schemas))
	}
	batch.Queue("COMMIT")
	return &batch
}

func (r *replay) queueLog(batch *pgx.Batch, scope string) {
	var (
		seqs, hashes, sizes, changeSeqs []int64
		ids                             []string
		requests                        [][]byte
		changes                         rowColumns
	)
	for _, logged := range r.logged {
		size := 0
		for _, row := range logged.Rows {
			changes.add(row)
			changeSeqs = append(changeSeqs, logged.Seq)
			size += rowSize(row)
		}
		seqs, hashes, sizes = append(seqs, logged.Seq), append(hashes, logged.Hash), append(sizes, int64(size))
		ids, requests = append(ids, logged.ID), append(requests, logged.Request)
	}
	batch.Queue("INSERT INTO hostd.log SELECT $1, seq, hash, bytes, nullif(id, ''), request"+
		" FROM unnest($2::bigint[], $3::bigint[], $4::bigint[], $5::text[], $6::bytea[]) AS u (seq, hash, bytes, id, request)",
		scope, seqs, hashes, sizes, ids, requests)
	batch.Queue(`WITH logged AS (
			INSERT INTO hostd.changes SELECT $1, seq, collection, key, value::json
			FROM unnest($2::bigint[], $3::text[], $4::text[], $5::text[]) AS u (seq, collection, key, value) RETURNING *
		), last AS (
			SELECT DISTINCT ON (collection, key) * FROM logged ORDER BY collection, key, seq DESC
		), stored AS (
			INSERT INTO hostd.rows SELECT scope, collection, key, value FROM last WHERE value IS NOT NULL
			ON CONFLICT (scope, collection, key) DO UPDATE SET value = excluded.value
		)
		DELETE FROM hostd.rows WHERE ctid = ANY (ARRAY(
			SELECT (SELECT ctid FROM hostd.rows r WHERE (r.scope, r.collection, r.key) = (l.scope, l.collection, l.key))
			FROM last l WHERE value IS NULL))`,
		scope, changeSeqs, changes.collections, changes.keys, changes.values)
	batch.Queue("UPDATE hostd.scopes SET seq = $2, hash = $3 WHERE scope = $1", scope, r.head.Seq, r.head.Hash)
	batch.Queue("SELECT pg_notify('hostd', $1)", scope)
}
