package library

import (
	"context"
	"testing"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

// idleSource says that it is ready, and passes its feed on.
type idleSource chan *hostd.Feed

func (s idleSource) Run(ctx context.Context, feed *hostd.Feed) error {
	select {
	case s <- feed:
	default:
	}
	return nil
}

func TestADeposedJobCannotWriteByAnyRoute(t *testing.T) {
	eachMode(t, func(t *testing.T, g *hostdtest.Group, db *hostd.DB) {
		free, pool := t.Context(), db.SQL()
		must(pool.ExecContext(free, `CREATE TABLE t(n)`))(t)
		for range 2 {
			check(t, db.Lead(free, "poll", func(context.Context, int64) error { return nil }))
		}
		deposed, current := hostd.WithFence(free, g.Path, "poll", 1), hostd.WithFence(free, g.Path, "poll", 2)
		exec := func(statement string) func(context.Context) error {
			return func(ctx context.Context) error { _, err := pool.ExecContext(ctx, statement); return err }
		}
		inTransaction := func(begin, statement context.Context) error {
			tx, err := pool.BeginTx(begin, nil)
			if err != nil {
				return err
			}
			defer func() { _ = tx.Rollback() }()
			if _, err := tx.ExecContext(statement, `INSERT INTO t VALUES(1)`); err != nil {
				return err
			}
			return tx.Commit()
		}
		feeds := make(idleSource, 1)
		must(rows(db, "fed").RegisterSource(free, feeds))(t)
		feed := <-feeds
		for _, route := range []struct {
			name  string
			write func(context.Context) error
		}{
			{"a commit", func(ctx context.Context) error { _, err := rows(db, "c").Put(ctx, "k", raw(`{}`)); return err }},
			{"winning another role", func(ctx context.Context) error {
				return db.Lead(ctx, "inner", func(context.Context, int64) error { return nil })
			}},
			{"a statement", exec(`INSERT INTO t VALUES(1)`)},
			{"a script with its own transaction", exec(`BEGIN; INSERT INTO t VALUES(1); COMMIT`)},
			{"a change of schema", exec(`CREATE TABLE u(n)`)},
			{"the header", exec(`PRAGMA user_version = 3`)},
			{"VACUUM", exec(`VACUUM`)},
			{"RETURNING", func(ctx context.Context) error {
				return pool.QueryRowContext(ctx, `INSERT INTO t VALUES(1) RETURNING n`).Scan(new(int))
			}},
			{"a transaction", func(ctx context.Context) error { return inTransaction(ctx, free) }},
			{"a statement in a transaction without fences", func(ctx context.Context) error { return inTransaction(free, ctx) }},
			{"a migration", func(ctx context.Context) error { _, err := rows(db, "m").Migrate(ctx, 1, nil); return err }},
			{"a source's reset", func(ctx context.Context) error {
				_, err := rows(db, "s").RegisterSource(ctx, idleSource(nil), hostd.SourceSchema(2))
				return err
			}},
			{"the outbox", func(ctx context.Context) error {
				_, err := db.DiscardOutbox(ctx, hostd.OutboxSelection{Blocked: true})
				return err
			}},
			{"another role", func(ctx context.Context) error {
				return db.Lead(ctx, "inner", func(context.Context, int64) error { return nil })
			}},
			{"the settings", func(ctx context.Context) error {
				other, err := hostd.Open(ctx, g.Path, hostd.OneShot(), hostd.WithSettings(hostd.Settings{LogCommits: 500}))
				if err != nil {
					return err
				}
				return other.Close()
			}},
		} {
			t.Run(route.name, func(t *testing.T) {
				const state = `SELECT (SELECT max(version) FROM hostd_log) || ' ' || user_version || ' ' || log_commits FROM pragma_user_version, hostd_info`
				before := scalar(t, pool, state)
				wantError(t, route.write(deposed), hostd.ErrFenced, "term 1")
				if after := scalar(t, pool, state); after != before {
					t.Errorf("the database went from %s to %s", before, after)
				}
				check(t, route.write(current))
			})
		}
		t.Run("a feed", func(t *testing.T) {
			check(t, feed.Commit(current, hostd.Put("fed", "a", raw(`{}`))))
			wantError(t, feed.Commit(deposed, hostd.Put("fed", "b", raw(`{}`))), hostd.ErrFenced, "term 1")
		})
		t.Run("but it can read", func(t *testing.T) {
			check(t, pool.QueryRowContext(deposed, `SELECT count(*) FROM t`).Scan(new(int)))
		})
	})
}
