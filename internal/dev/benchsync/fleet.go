package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/hostd/hostd"
)

// patience bounds each wait, so that a fleet that is stuck fails.
const patience = 2 * time.Minute

// fleet is machines that sync with one database.
type fleet struct {
	server   *server
	address  string
	dir      string
	machines []*machine
}

// openFleet returns once every machine is live.
func openFleet(ctx context.Context, server *server, s size) (_ *fleet, err error) {
	f := &fleet{server: server}
	if f.address, err = server.newDatabase(ctx); err != nil {
		return nil, err
	}
	if f.dir, err = os.MkdirTemp("", "hostd-fleet-"); err != nil {
		return nil, err
	}
	for id := range s.machines {
		m, err := openMachine(ctx, id, filepath.Join(f.dir, fmt.Sprint(id, ".db")), f.address, fmt.Sprint("scope", id%s.scopes))
		if err != nil {
			return nil, errors.Join(err, f.close())
		}
		f.machines = append(f.machines, m)
	}
	if err := f.each(ctx, func(ctx context.Context, m *machine) error { return m.db.WaitLive(ctx, m.scope) }); err != nil {
		return nil, errors.Join(err, f.close())
	}
	return f, nil
}

func (f *fleet) close() error {
	var err error
	for _, m := range f.machines {
		err = errors.Join(err, m.db.Close())
	}
	return errors.Join(err, os.RemoveAll(f.dir))
}

// each runs do for all machines at once. The first error ends the others, and is returned.
func (f *fleet) each(ctx context.Context, do func(context.Context, *machine) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var running sync.WaitGroup
	for _, m := range f.machines {
		running.Go(func() {
			if err := do(ctx, m); err != nil {
				fail(fmt.Errorf("machine %d: %w", m.id, err))
			}
		})
	}
	running.Wait()
	return context.Cause(ctx)
}

// commits counts those that the machines have made.
func (f *fleet) commits() (total int) {
	for _, m := range f.machines {
		total += m.commits
	}
	return total
}

// settle returns once the server has every commit, and every machine all those of its scope.
func (f *fleet) settle(ctx context.Context) error {
	if err := f.each(ctx, func(ctx context.Context, m *machine) error {
		return m.awaitStatus(ctx, func(s hostd.SyncStatus) bool { return s.Pending == 0 })
	}); err != nil {
		return err
	}
	heads := map[string]int64{}
	if err := withConn(ctx, f.address, func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, "SELECT json_object_agg(scope, seq) FROM hostd.scopes").Scan(&heads)
	}); err != nil {
		return err
	}
	return f.each(ctx, func(ctx context.Context, m *machine) error {
		return m.awaitStatus(ctx, func(s hostd.SyncStatus) bool { return s.Cursor >= heads[m.scope] })
	})
}
