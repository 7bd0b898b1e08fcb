package sqldriver

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"io"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/sqlite"
)

// Host is an open member, with the *hostd.DB that it belongs to.
type Host struct {
	Member *member.Member
	DB     io.Closer
}

// hosts has, by a pool's driver, the function that finds the pool's member.
// Libraries choose their dialect by the driver's type, so it must be the
// underlying one; but each pool has a value of its own.
var hosts sync.Map

type findHost func(context.Context) (Host, error)

func register(find findHost) driver.Driver {
	d := sqlite.SQLDriver()
	hosts.Store(d, find)
	return d
}

// HostOf returns the member behind a pool, which it opens if no connection has yet.
func HostOf(ctx context.Context, pool *sql.DB) (Host, error) {
	if d := pool.Driver(); reflect.TypeOf(d) == reflect.TypeOf(sqlite.SQLDriver()) { // another's may not be fit for a key
		if find, found := hosts.Load(d); found {
			return find.(findHost)(ctx)
		}
	}
	return Host{}, protocol.Errorf(protocol.Invalid, `the pool is closed, or is not one of hostd's: open it with sql.Open("hostd", …)`)
}

// Pool returns a function that returns the member's own pool. That is made on
// first use, made anew if the application has closed it, and closes with the member.
func Pool(host Host) func() *sql.DB {
	var (
		mu      sync.Mutex
		pool    *sql.DB
		current *ownConnector
	)
	return func() *sql.DB {
		mu.Lock()
		defer mu.Unlock()
		life := host.Member.Life()
		if pool != nil && (!current.closed.Load() || life.Err() != nil) {
			return pool
		}
		current = &ownConnector{member: host.Member}
		current.driver = register(func(context.Context) (Host, error) { return host, nil })
		made := sql.OpenDB(current)
		// Closing the pool waits for running statements, which may wait for a lock
		// that only closing the member frees.
		stop := context.AfterFunc(life, func() { _ = made.Close() })
		current.forget.Store(&stop)
		pool = made
		return pool
	}
}

// ownConnector implements driver.Connector for the member's own pool.
type ownConnector struct {
	member *member.Member
	driver driver.Driver
	closed atomic.Bool
	// forget stops the member from closing the pool.
	forget atomic.Pointer[func() bool]
}

func (c *ownConnector) Driver() driver.Driver { return c.driver }

func (c *ownConnector) Connect(ctx context.Context) (driver.Conn, error) {
	opened, err := connect(ctx, c.member, nil)
	if err != nil {
		return nil, err
	}
	return opened, nil
}

// Close is called as the pool closes.
func (c *ownConnector) Close() error {
	c.closed.Store(true)
	hosts.Delete(c.driver)
	if forget := c.forget.Load(); forget != nil {
		(*forget)()
	}
	return nil
}
