package main

import (
	"context"
	"time"

	"github.com/hostd/hostd/internal/wait"
)

// recovery is how a fleet came through an outage of the server.
type recovery struct {
	outage  time.Duration // until the server took connections again
	backlog int           // commits of all machines meanwhile
	// catchUp is from then until every machine had every row. It includes their pauses between tries to connect.
	catchUp time.Duration
}

// recovery halts the server for at least outage, while each machine makes backlog commits.
func (f *fleet) recovery(ctx context.Context, outage time.Duration, backlog int) (recovery, error) {
	f.server.Halt()
	down := time.Now()
	if err := f.each(ctx, func(ctx context.Context, m *machine) error { return m.write(ctx, backlog, time.Now()) }); err != nil {
		return recovery{}, err
	}
	if !wait.Sleep(ctx, outage-time.Since(down)) {
		return recovery{}, ctx.Err()
	}
	if err := f.server.Boot(); err != nil {
		return recovery{}, err
	}
	up := time.Now()
	err := f.settle(ctx)
	return recovery{up.Sub(down), backlog * len(f.machines), time.Since(up)}, err
}
