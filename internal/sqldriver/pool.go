package sqldriver

import (
	"context"
	"database/sql"
	"sync"

	"github.com/hostd/hostd/internal/member"
)

// Pool returns a function that returns the member's one pool of connections,
// which is made on first use and closes with the member.
func Pool(m *member.Member) func() *sql.DB {
	return sync.OnceValue(func() *sql.DB { return newPool(m) })
}

func newPool(m *member.Member) *sql.DB {
	pool := sql.OpenDB(&Connector{Member: m})
	// Closing the pool waits for running statements, which may wait for a lock
	// that only closing the member frees.
	context.AfterFunc(m.Life(), func() { _ = pool.Close() })
	return pool
}
