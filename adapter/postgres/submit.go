package postgres

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/hostd/hostd/internal/protocol"
)

// Submit replays ops in Go, with the code that applied them locally, so that
// both sides arrive at the same bytes. The whole batch is one transaction of
// two round trips: lock and read, then write and commit.
func (s *session) Submit(ctx context.Context, transactions []protocol.Transaction) ([]protocol.Verdict, error) {
	verdicts, err := s.submit(ctx, transactions, nil)
	// A constraint or trigger of the server's owner fails the whole batch: halve it down to the culprit.
	for refused(err) && len(transactions) > 1 {
		transactions = transactions[:len(transactions)/2]
		verdicts, err = s.submit(ctx, transactions, nil)
	}
	if server, ok := errors.AsType[*pgconn.PgError](err); ok && refused(err) {
		verdicts, err = s.submit(ctx, transactions, protocol.Coded(protocol.Conflict, protocol.CodeRefused, "the upstream refused it: %s", server.Message))
	}
	if denied(err) {
		return nil, protocol.Coded(protocol.Failed, protocol.CodeReadOnly, "the upstream does not let this role write: %w", err)
	}
	return verdicts, explain(err)
}

// refused: bad data, a constraint, a size limit, or RAISE.
func refused(err error) bool { return hasState(err, "22", "23", "54", "P0") }

const (
	// The server ends the transaction of a machine that stalls with the head locked.
	writeSettings = `SELECT set_config('hostd.writing', 'on', true), set_config('idle_in_transaction_session_timeout', $1, true),
		set_config('lock_timeout', $2, true),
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

func (s *session) submit(ctx context.Context, transactions []protocol.Transaction, refusal *protocol.Error) ([]protocol.Verdict, error) {
	r := replay{rows: map[protocol.RowID][]byte{}, receipts: map[string]protocol.Verdict{}, tainted: map[protocol.RowID]bool{}, refusal: refusal}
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
	silence := s.upstream.silence
	read.Queue(writeSettings, milliseconds(silence+time.Duration(size/slowUpload)*time.Second), milliseconds(silence*9/10))
	read.Queue("SELECT hostd.lock($1)", s.scope)
	s.queueHead(&read, &r.head)
	s.queueReceipts(&read, ids, func(v protocol.Verdict) { r.receipts[v.ID] = v })
	s.queueRows(&read, wanted, r.keep)

	var verdicts []protocol.Verdict
	err := s.withConn(ctx, func(conn *pgx.Conn) error {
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
		for _, t := range transactions {
			if verdicts = append(verdicts, r.decide(t)); failure != nil {
				return failure
			} else if r.size > submitBytes {
				break
			}
		}
		return conn.SendBatch(ctx, r.store(s.scope)).Close()
	})
	if err != nil {
		return nil, err
	}
	return verdicts, nil
}

const (
	// submitBytes ends a batch early: small ops on a large document each log all of it.
	submitBytes = 16 << 20
	// keptBytes bounds the rows that are read ahead. The rest are read one by one.
	keptBytes = 128 << 20
	// maxRewritten bounds the rows that one transaction writes.
	maxRewritten = 128 << 20
)

// replay is a batch of transactions applied in memory to the rows they touch.
type replay struct {
	head protocol.Head
	// rows has all that the batch touches, but those that reread must fetch.
	rows   map[protocol.RowID][]byte
	kept   int
	reread func(protocol.RowID) []byte

	receipts map[string]protocol.Verdict
	tainted  map[protocol.RowID]bool // touched by a rejected transaction
	refusal  *protocol.Error

	decided []protocol.Verdict // new receipts
	logged  []protocol.Logged
	size    int
}

func (r *replay) keep(row protocol.RowState) {
	if r.kept += len(row.Value); r.kept > keptBytes {
		delete(r.rows, row.RowID)
	} else {
		r.rows[row.RowID] = row.Value
	}
}

func (r *replay) value(id protocol.RowID) []byte {
	if value, kept := r.rows[id]; kept {
		return value
	}
	return r.reread(id)
}

func (r *replay) decide(t protocol.Transaction) protocol.Verdict {
	verdict, known := r.receipts[t.ID]
	switch {
	case known && !bytes.Equal(verdict.Request, t.Request):
		verdict = protocol.Verdict{ID: t.ID, Request: t.Request,
			Err: protocol.Coded(protocol.Conflict, protocol.CodeIDReused, "the upstream has other ops under the id %s", t.ID)}
	case !known:
		// A rejection is stored too, or a copy that a dead owner left on its
		// way could apply after the user has discarded the transaction.
		verdict = protocol.Verdict{ID: t.ID, Request: t.Request, Err: r.refusal}
		if verdict.Err == nil {
			verdict.Err = protocol.AsError(r.apply(t))
		}
		if verdict.Err == nil {
			verdict.Seq = r.head.Seq
		}
		r.receipts[t.ID] = verdict
		r.decided = append(r.decided, verdict)
	}
	if verdict.Err != nil {
		for i := range t.Writes {
			r.tainted[t.Writes[i].Row()] = true
		}
	}
	return verdict
}

func (r *replay) apply(t protocol.Transaction) error {
	next := make(map[protocol.RowID][]byte, len(t.Writes))
	for i := range t.Writes {
		if r.tainted[t.Writes[i].Row()] {
			return protocol.Coded(protocol.Conflict, protocol.CodeDepends, "it builds on a rejected transaction")
		}
	}
	rewritten := 0
	for i := range t.Writes {
		w := &t.Writes[i]
		current, written := next[w.Row()]
		if rewritten -= len(current); !written {
			current = r.value(w.Row())
		}
		value, err := w.Apply(current)
		if err := cmp.Or(w.Check(current), err); err != nil {
			return err
		}
		if rewritten += len(value); rewritten > maxRewritten {
			return protocol.Errorf(protocol.Conflict, "the rows that it writes are past the limit of 128 MiB: discard it, and commit it in parts")
		}
		next[w.Row()] = value
	}
	logged := protocol.Logged{ID: t.ID, Request: t.Request}
	for id, value := range next {
		before, after := protocol.RowState{RowID: id, Value: r.value(id)}, protocol.RowState{RowID: id, Value: value}
		if !bytes.Equal(before.Value, value) {
			r.head.Hash ^= before.Hash() ^ after.Hash()
			r.rows[id] = value
			r.size += rowSize(after)
			logged.Rows = append(logged.Rows, after)
		}
	}
	r.head.Seq++
	logged.Position = r.head.Position
	r.logged = append(r.logged, logged)
	return nil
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
func (r *replay) store(scope string) *pgx.Batch {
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
	batch.Queue("INSERT INTO hostd.receipts SELECT $1, * FROM unnest($2::text[], $3::bytea[], $4::bigint[], $5::text[], $6::text[])",
		scope, ids, requests, seqs, codes, messages)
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
	batch.Queue("INSERT INTO hostd.log SELECT $1, * FROM unnest($2::bigint[], $3::bigint[], $4::bigint[], $5::text[], $6::bytea[])",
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
