package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/adapter/postgres"
)

const collection = "notes"

// epoch makes times comparable between machines, on the monotonic clock.
var epoch = time.Now()

// note is the row that each commit adds, of about 200 bytes.
type note struct {
	Machine int           `json:"machine"`
	Made    time.Duration `json:"made"` // since epoch
	Text    string        `json:"text"`
}

var filler = strings.Repeat("x", 160)

// machine is one simulated computer. One goroutine at a time may write with it.
type machine struct {
	id    int
	scope string
	db    *hostd.DB

	commits int   // how many it has made
	version int64 // of the last
}

func openMachine(ctx context.Context, id int, path, address, scope string) (*machine, error) {
	upstream, err := postgres.New(address)
	if err != nil {
		return nil, err
	}
	db, err := hostd.Open(ctx, path, hostd.WithSync(hostd.SyncConfig{Scope: scope, Upstream: upstream, Collections: []string{collection}}))
	if err != nil {
		return nil, err
	}
	return &machine{id: id, scope: scope, db: db}, nil
}

// write makes count commits of a new row each, without waiting between them, and returns once they are durable here.
func (m *machine) write(ctx context.Context, count int, made time.Time) error {
	sent := make([]*hostd.Pending, count)
	for i := range sent {
		m.commits++
		key := fmt.Sprintf("%d-%08d", m.id, m.commits)
		sent[i] = m.db.Send(ctx, []hostd.Op{hostd.Put(collection, key, note{m.id, made.Sub(epoch), filler})})
	}
	for _, pending := range sent {
		receipt, err := pending.Wait()
		if err != nil {
			return err
		}
		m.version = receipt.Version
	}
	return nil
}

// awaitStatus returns once the status of the machine's scope is as wanted.
func (m *machine) awaitStatus(ctx context.Context, wanted func(hostd.SyncStatus) bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var last hostd.SyncStatus
	for status, err := range m.db.WatchSync(ctx) {
		if err != nil {
			return fmt.Errorf("with the status %+v: %w", last, err)
		}
		if last = status; wanted(status) {
			break
		}
	}
	return nil
}
