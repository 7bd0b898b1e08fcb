package postgres

import (
	"context"
	_ "embed"

	"github.com/jackc/pgx/v5"
)

//go:embed revision2.sql
var revision2 string

// abilities are what a session can do beyond the first release's schema.
type abilities struct {
	// revised says that the schema has revision2.sql, and prunes that the role may also acknowledge receipts.
	revised, prunes bool
}

const abilitiesSQL = `SELECT to_jsonb(u) ? 'revision',
	coalesce((SELECT bool_and(has_table_privilege(to_regclass(name), privilege)) FROM (VALUES
		('hostd.machines', 'SELECT'), ('hostd.machines', 'INSERT'), ('hostd.machines', 'UPDATE'), ('hostd.receipts', 'DELETE')) AS needed (name, privilege)), false),
	current_setting('transaction_read_only') = 'off' AND (SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = 'hostd.upstream'::regclass)
	FROM hostd.upstream u`

// revise brings the schema up to date if the role owns it. Until that has happened, sync goes on as in the first release.
func (s *session) revise(ctx context.Context) error {
	return s.withConn(ctx, func(conn *pgx.Conn) error {
		var owns bool
		look := func() error {
			err := conn.QueryRow(ctx, abilitiesSQL).Scan(&s.revised, &s.prunes, &owns)
			s.prunes = s.prunes && s.revised
			return err
		}
		if err := look(); err != nil || s.revised || !owns {
			return err
		}
		defer allowLongSilence(conn)() // an index on the log takes as long as that is
		// The statements are one transaction. It fails if another machine was first, or the tables stay busy.
		if _, err := conn.Exec(ctx, "SET LOCAL lock_timeout = '3s';"+revision2); err != nil && !hasState(err, "") {
			return err
		}
		return look()
	})
}
