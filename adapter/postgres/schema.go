package postgres

import (
	"context"
	_ "embed"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/hostd/hostd/internal/protocol"
)

// format is the version of schema.sql.
const format = 1

//go:embed schema.sql
var schema string

// The catalog is queried as tables: to_regclass answers from a cache that
// waiting for an advisory lock does not refresh.
const surveySQL = `SELECT current_setting('server_version_num')::int, current_setting('server_encoding'),
	EXISTS (SELECT FROM pg_namespace WHERE nspname = 'hostd'),
	EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE nspname = 'hostd' AND relname = 'upstream')`

// ensureSchema returns the upstream's identity.
func ensureSchema(ctx context.Context, pool *pgxpool.Pool, create bool) (identity string, err error) {
	err = pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if create { // machines that start together take turns, so that only one installs
			if _, err := tx.Exec(ctx, `SET LOCAL idle_in_transaction_session_timeout = '10s';
				SELECT pg_advisory_xact_lock(x'686f737464'::bigint)`); err != nil {
				return err
			}
		}
		if err := install(ctx, tx, create); err != nil {
			return err
		}
		var found int
		if err := tx.QueryRow(ctx, "SELECT format FROM hostd.upstream").Scan(&found); err != nil {
			return err
		}
		if err := checkFormat(found); err != nil {
			return err
		}
		return tx.QueryRow(ctx, "SELECT identity FROM hostd.upstream").Scan(&identity)
	})
	return identity, err
}

func install(ctx context.Context, tx pgx.Tx, create bool) error {
	var (
		version              int
		encoding             string
		hasSchema, installed bool
	)
	if err := tx.QueryRow(ctx, surveySQL).Scan(&version, &encoding, &hasSchema, &installed); err != nil {
		return err
	}
	switch {
	case version < 140000 || encoding != "UTF8":
		return unsupported("sync needs PostgreSQL 14 or later and a UTF8 database; this is %d with %s", version/10000, encoding)
	case installed:
		return nil
	case !create:
		// A new schema would get in the way of a restore, and have another identity.
		return errors.New("it has no hostd schema, though this scope has synced before: restore it, or check the address")
	case !hasSchema:
		_, err := tx.Exec(ctx, "CREATE SCHEMA hostd;"+schema)
		return cannotInstall(err)
	}
	_, err := tx.Exec(ctx, schema)
	return cannotInstall(err)
}

func cannotInstall(err error) error {
	if denied(err) {
		return protocol.Coded(protocol.Failed, protocol.CodeAccess,
			"the upstream has no hostd schema and this role may not create it: sync once as the database's owner (%w)", err)
	}
	return err
}

func checkFormat(found int) error {
	if found != format {
		return unsupported("the upstream's hostd schema has format %d, and this build knows format %d: use a hostd that matches it", found, format)
	}
	return nil
}

func unsupported(text string, args ...any) error {
	return protocol.Coded(protocol.Failed, protocol.CodeUnsupported, text, args...)
}

// hasState reports whether err is the server's, with an SQLSTATE that starts with one of prefixes.
func hasState(err error, prefixes ...string) bool {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok {
		for _, prefix := range prefixes {
			if strings.HasPrefix(server.Code, prefix) {
				return true
			}
		}
	}
	return false
}

// denied: insufficient_privilege, read_only_sql_transaction.
func denied(err error) bool { return hasState(err, "42501", "25006") }

// explain gives an error the code that tells the engine what to do.
func explain(err error) error {
	if _, typed := errors.AsType[*protocol.Error](err); typed || err == nil {
		return err
	}
	switch {
	case hasState(err, "28", "3D000", "42501"): // login, no such database, privilege
		return protocol.Coded(protocol.Failed, protocol.CodeAccess, "the upstream refused access: %w", err)
	case hasState(err, "42703", "42P07", "42723"): // a missing column, or a table or function in the way
		return unsupported("the upstream's hostd schema is not one that this build knows: %w", err)
	}
	return protocol.Errorf(protocol.Failed, "upstream: %w", err)
}
