package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/hostd/hostd/internal/protocol"
)

// This file answers a machine that has had to take a snapshot: how does the server's past relate to its own?

// Lineage implements protocol.Connection.
func (s *session) Lineage(ctx context.Context, machine string, cursor int64) (protocol.Lineage, error) {
	var (
		lineage protocol.Lineage
		head    protocol.Head
		batch   pgx.Batch
	)
	batch.Queue(beginRead)
	s.queueHead(&batch, &head)
	batch.Queue(`SELECT (SELECT hash FROM hostd.log WHERE scope = $1 AND seq = $2),
		(SELECT count(*) FROM hostd.log WHERE scope = $1 AND seq > $2)`,
		s.scope, cursor).QueryRow(func(row pgx.Row) error {
		var after int64
		err := row.Scan(&lineage.Hash, &after)
		if lineage.Unbroken = after == head.Seq-cursor; head.Seq == cursor {
			lineage.Hash = &head.Hash
		}
		return err
	})
	if s.prunes {
		batch.Queue(`SELECT coalesce((SELECT acknowledged FROM hostd.machines WHERE scope = $1 AND machine = $2), 0)`, s.scope, machine).
			QueryRow(func(row pgx.Row) error { return row.Scan(&lineage.Acknowledged) })
	}
	batch.Queue("COMMIT")
	err := s.sendSlow(ctx, &batch)
	return lineage, err
}

// WrittenWithin implements protocol.Connection.
func (s *session) WrittenWithin(ctx context.Context, span time.Duration, each func([]protocol.RowID) error) (all bool, err error) {
	const chunkRows = 10_000
	var batch pgx.Batch
	batch.Queue(`SELECT coalesce((SELECT seq = 1 OR at <= now() - $2::interval FROM hostd.log WHERE scope = $1 ORDER BY seq LIMIT 1),
		NOT EXISTS (SELECT FROM hostd.scopes WHERE scope = $1 AND seq > 0))`, s.scope, span).QueryRow(func(row pgx.Row) error { return row.Scan(&all) })
	batch.Queue(`SELECT DISTINCT c.collection, c.key FROM hostd.log l JOIN hostd.changes c USING (scope, seq)
		WHERE scope = $1 AND l.at > now() - $2::interval`, s.scope, span).Query(func(rows pgx.Rows) error {
		var (
			chunk []protocol.RowID
			row   protocol.RowID
		)
		_, err := pgx.ForEachRow(rows, []any{&row.Collection, &row.Key}, func() (err error) {
			if chunk = append(chunk, row); len(chunk) == chunkRows {
				err, chunk = each(chunk), nil
			}
			return err
		})
		if err != nil || chunk == nil {
			return err
		}
		return each(chunk)
	})
	err = s.sendSlow(ctx, &batch)
	return all, err
}
