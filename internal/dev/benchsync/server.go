package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/hostd/hostd/internal/dev/pgtest"
)

// server is the PostgreSQL that all fleets use, one after another.
type server struct {
	*pgtest.Standalone
	databases int
}

func startServer(machines int) (*server, error) {
	const perMachine, spare = 5, 20 // an upstream has one connection that listens, and up to four that work
	standalone, err := pgtest.StartStandalone(
		"fsync = on", "synchronous_commit = on", fmt.Sprint("max_connections = ", perMachine*machines+spare))
	if err != nil {
		return nil, err
	}
	return &server{Standalone: standalone}, nil
}

// describe returns the version and the settings that the server itself reports.
func (s *server) describe(ctx context.Context) (text string, err error) {
	err = withConn(ctx, s.URL("postgres"), func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, `SELECT format('PostgreSQL %s with fsync %s, synchronous_commit %s and max_connections %s',
			split_part(current_setting('server_version'), ' ', 1), current_setting('fsync'),
			current_setting('synchronous_commit'), current_setting('max_connections'))`).Scan(&text)
	})
	return text, err
}

// newDatabase returns the address of an empty database.
func (s *server) newDatabase(ctx context.Context) (string, error) {
	s.databases++
	name := fmt.Sprint("fleet", s.databases)
	return s.URL(name), withConn(ctx, s.URL("postgres"), func(conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, "CREATE DATABASE "+name)
		return err
	})
}

func withConn(ctx context.Context, address string, use func(*pgx.Conn) error) error {
	conn, err := pgx.Connect(ctx, address)
	if err != nil {
		return err
	}
	return errors.Join(use(conn), conn.Close(ctx))
}
