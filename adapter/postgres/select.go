package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/query"
)

// ranked is a row with its place under some order.
type ranked struct {
	key   string
	value json.RawMessage
	place query.Position
}

const selectSQL = "SELECT key, value::text FROM hostd.rows WHERE scope = $1 AND collection = $2 AND "

// selectRows returns, in order, the first limit rows that match, or all of
// them if limit is negative, and the head that they are as of. Documents that
// hostd could not store are left out.
func (s *session) selectRows(ctx context.Context, collection string, where query.Expr, order query.Order, limit int) (found []ranked, head protocol.Head, err error) {
	narrow := narrowing{args: []any{s.scope, collection}}
	condition, err := narrow.filter(where)
	if err != nil {
		return nil, head, err
	}
	trim := func() {
		slices.SortFunc(found, func(a, b ranked) int { return order.Compare(a.place, b.place) })
		if limit >= 0 && len(found) > limit {
			found = slices.Delete(found, limit, len(found))
		}
	}
	sql := selectSQL + condition
	byKey, after := len(order) == 0 && limit >= 0, ""
	if byKey { // the server has this order, so it need not send every match
		sql += fmt.Sprintf(" AND key > $%d ORDER BY key LIMIT %d", len(narrow.args)+1, max(limit, 256))
	}
	err = s.withConn(ctx, func(conn *pgx.Conn) error {
		defer allowLongSilence(conn)()
		var begin pgx.Batch
		begin.Queue(beginRead)
		begin.Queue("SET LOCAL jit = off") // compiling a long condition takes far longer than running it
		s.queueHead(&begin, &head)
		if err := conn.SendBatch(ctx, &begin).Close(); err != nil {
			return err
		}
		for more := true; more; {
			// Planned with its values, so that an index on an expression can serve it.
			args := append([]any{pgx.QueryExecModeDescribeExec}, narrow.args...)
			if byKey {
				args = append(args, after)
			}
			var raw []byte
			rows, _ := conn.Query(ctx, sql, args...) // ForEachRow reports the error
			tag, err := pgx.ForEachRow(rows, []any{&after, &raw}, func() error {
				if value := usable(after, raw); value != nil && where.Match(after, value) {
					found = append(found, ranked{after, value, order.Position(after, value)})
				}
				if limit >= 0 && len(found)/2 > limit+128 {
					trim()
				}
				return nil
			})
			if err != nil {
				return err
			}
			more = byKey && tag.RowsAffected() > 0 && len(found) < limit
		}
		_, err := conn.Exec(ctx, "COMMIT")
		return err
	})
	trim()
	return found, head, explain(err)
}

// usable returns a row's document as hostd stores it, or nil if hostd could not.
func usable(key string, raw []byte) []byte {
	value, err := protocol.CheckDocument(raw)
	if err != nil || protocol.CheckKey(key) != nil {
		return nil
	}
	return value
}

// selectKeys returns the value of each key, nil for an absent row.
func (s *session) selectKeys(ctx context.Context, collection string, keys []string) (map[string][]byte, protocol.Head, error) {
	var (
		values = make(map[string][]byte, len(keys))
		wanted rowColumns
		head   protocol.Head
		batch  pgx.Batch
	)
	for _, key := range keys {
		if values[key] = nil; !strings.ContainsRune(key, 0) { // no row upstream has such a key
			wanted.add(protocol.RowState{RowID: protocol.RowID{Collection: collection, Key: key}})
		}
	}
	batch.Queue(beginRead)
	batch.Queue(indexesOnly)
	s.queueHead(&batch, &head)
	s.queueRows(&batch, wanted, func(row protocol.RowState) { values[row.Key] = usable(row.Key, row.Value) })
	batch.Queue("COMMIT")
	err := s.send(ctx, &batch)
	return values, head, err
}

// changedSince returns the latest value of each row that has changed after a
// position. It returns no map if the log does not lead on from there, or has
// so much that reading afresh is the better way.
func (s *session) changedSince(ctx context.Context, collection string, since protocol.Position) (map[string][]byte, protocol.Head, error) {
	const maxBytes = 32 << 20
	var (
		changed = map[string][]byte{}
		head    protocol.Head
		batch   pgx.Batch
	)
	batch.Queue(beginRead)
	batch.Queue(indexesOnly)
	s.queueHead(&batch, &head)
	const followingSQL = `FROM hostd.log WHERE scope = $1 AND seq > $2`
	batch.Queue(`SELECT count(*), coalesce(sum(bytes), 0)::bigint, coalesce((SELECT hash FROM hostd.log WHERE scope = $1 AND seq = $2), $3) `+followingSQL,
		s.scope, since.Seq, since.Hash).QueryRow(func(row pgx.Row) error {
		var count, size, hash int64
		err := row.Scan(&count, &size, &hash)
		if count == 0 {
			hash = head.Hash
		}
		if since.Seq+count != head.Seq || hash != since.Hash || size > maxBytes {
			changed = nil
		}
		return err
	})
	batch.Queue(`SELECT DISTINCT ON (key) key, value::text FROM hostd.changes
		WHERE scope = $1 AND seq > $2 AND collection = $3 AND (SELECT sum(bytes) `+followingSQL+`) <= $4::bigint ORDER BY key, seq DESC`,
		s.scope, since.Seq, collection, maxBytes).Query(func(rows pgx.Rows) error {
		var (
			key string
			raw []byte
		)
		_, err := pgx.ForEachRow(rows, []any{&key, &raw}, func() error {
			if changed != nil {
				changed[key] = usable(key, raw)
			}
			return nil
		})
		return err
	})
	batch.Queue("COMMIT")
	err := s.sendSlow(ctx, &batch)
	return changed, head, err
}

// call runs a function that the server's owner has named in hostd.queries. It cannot write.
func (s *session) call(ctx context.Context, name string, args json.RawMessage) (result json.RawMessage, err error) {
	if args == nil {
		args = json.RawMessage("null")
	}
	err = s.withConn(ctx, func(conn *pgx.Conn) error {
		defer allowLongSilence(conn)()
		return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
			var (
				function string // as the server quotes it
				set      bool
			)
			err := tx.QueryRow(ctx, `SELECT p.oid::regproc::text, p.proretset
				FROM hostd.queries q, pg_proc p WHERE q.name = $1 AND p.oid = (SELECT q.function::regproc)`, name).Scan(&function, &set)
			if errors.Is(err, pgx.ErrNoRows) {
				return protocol.Errorf(protocol.NotFound, "the upstream has no query %q: its owner names them in hostd.queries", name)
			} else if err != nil {
				return err
			}
			sql := "SELECT coalesce(to_json(" + function + "($1))::text, 'null')"
			if set {
				sql = "SELECT coalesce(json_agg(hostd_row)::text, '[]') FROM " + function + "($1) AS hostd_row"
			}
			return tx.QueryRow(ctx, sql, pgx.QueryExecModeDescribeExec, string(args)).Scan((*[]byte)(&result))
		})
	})
	if hasState(err, "22", "25006", "42", "P0") {
		return nil, protocol.Errorf(protocol.Invalid, "the query %q failed: %w", name, err)
	} else if err != nil {
		return nil, explain(err)
	}
	return protocol.CheckValue(result)
}
