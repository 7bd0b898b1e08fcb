package main

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	_ "github.com/mattn/go-sqlite3"
)

// system names one of the queues that are compared.
type system string

const (
	systemHostd  system = "hostd"
	systemGoqite system = "goqite"
	systemRiver  system = "River"
)

var systems = []system{systemHostd, systemGoqite, systemRiver}

// job is the value of every job, as JSON.
type job struct {
	// Added is the time just before the call that added it, in Unix nanoseconds.
	Added int64 `json:"added"`
}

func newJob() job { return job{Added: time.Now().UnixNano()} }

// tuning is how a worker is set up. What is zero stays at the system's default.
type tuning struct {
	concurrency int
	poll        time.Duration
}

// queue is what the measures need of a system.
type queue interface {
	// create makes the tables.
	create(ctx context.Context) error
	add(ctx context.Context, j job) error
	// work runs jobs until ctx ends.
	work(ctx context.Context, t tuning, handle func(job)) error
	// unfinished counts the jobs whose completion has not been committed.
	unfinished(ctx context.Context) (int64, error)
	close() error
}

func (s system) open(ctx context.Context, path string) (queue, error) {
	switch s {
	case systemHostd:
		return openHostd(ctx, path)
	case systemGoqite:
		return openGoqite(path)
	case systemRiver:
		return openRiver(path)
	}
	return nil, fmt.Errorf("there is no system %q", s)
}

// create makes a database with an empty queue.
func (s system) create(ctx context.Context, path string) error {
	q, err := s.open(ctx, path)
	if err != nil {
		return err
	}
	defer q.close()
	return q.create(ctx)
}

// openPool opens a peer's database with one connection, as both advise, and with hostd's durability.
// Immediate transactions and a long timeout spare them SQLITE_BUSY, and the cache spares them parsing.
func openPool(path string) (*sql.DB, error) {
	pool, err := sql.Open("sqlite3", path+"?_journal=WAL&_sync=FULL&_fk=true&_timeout=30000&_txlock=immediate&_stmt_cache_size=64")
	if err != nil {
		return nil, err
	}
	pool.SetMaxOpenConns(1)
	pool.SetMaxIdleConns(1)
	return pool, nil
}
