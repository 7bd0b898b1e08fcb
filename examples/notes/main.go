// Command notes is a small tool with a schema, queries and goose migrations of
// its own, which any number of processes can run at once.
//
//	notes add NOTEBOOK TEXT
//	notes drop NOTEBOOK
//	notes watch
package main

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"

	"github.com/pressly/goose/v3"

	"github.com/hostd/hostd"
)

//go:embed migrations
var embedded embed.FS

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, "notes.db", os.Args[1:], os.Stdout)
	if stop(); err != nil && !errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, "notes:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, path string, args []string, out io.Writer) error {
	db, err := hostd.Open(ctx, path) // was: sql.Open("sqlite3", path)
	if err != nil {
		return err
	}
	defer db.Close()
	pool := db.SQL()

	if err := migrate(ctx, db); err != nil {
		return err
	}
	switch {
	case len(args) == 3 && args[0] == "add":
		return add(ctx, pool, args[1], args[2])
	case len(args) == 2 && args[0] == "drop":
		_, err := pool.ExecContext(ctx, `DELETE FROM notebooks WHERE name = ?`, args[1])
		return err
	case len(args) == 1 && args[0] == "watch":
		return watch(ctx, db, out)
	}
	return errors.New("usage: notes add NOTEBOOK TEXT | drop NOTEBOOK | watch")
}

func migrate(ctx context.Context, db *hostd.DB) error {
	migrations, err := fs.Sub(embedded, "migrations")
	if err != nil {
		return err
	}
	return db.Migrate(ctx, func(ctx context.Context, pool *sql.DB) error {
		provider, err := goose.NewProvider(goose.DialectSQLite3, pool, migrations)
		if err == nil {
			_, err = provider.Up(ctx)
		}
		return err
	})
}

// add reads and then writes, which in plain SQLite fails when another process
// writes in between.
func add(ctx context.Context, pool *sql.DB, notebook, body string) error {
	tx, err := pool.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	var id int64
	err = tx.QueryRowContext(ctx, `SELECT id FROM notebooks WHERE name = ?`, notebook).Scan(&id)
	if errors.Is(err, sql.ErrNoRows) {
		err = tx.QueryRowContext(ctx, `INSERT INTO notebooks(name) VALUES(?) RETURNING id`, notebook).Scan(&id)
	}
	if err == nil {
		_, err = tx.ExecContext(ctx, `INSERT INTO notes(notebook, body) VALUES(?, ?)`, id, body)
	}
	if err != nil {
		return err
	}
	return tx.Commit()
}

func watch(ctx context.Context, db *hostd.DB, out io.Writer) error {
	const counts = `SELECT name, count(*) FROM notebooks JOIN notes ON notebook = notebooks.id GROUP BY name
		UNION ALL SELECT '(trash)', count(*) FROM trash`
	for result, err := range db.LiveSQL(ctx, counts) {
		if err != nil {
			return err
		}
		for _, row := range result.Rows {
			fmt.Fprintf(out, "%q: %d  ", row.Values[0], row.Values[1])
		}
		fmt.Fprintln(out)
	}
	return nil
}
