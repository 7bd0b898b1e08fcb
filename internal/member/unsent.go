package member

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wait"
)

// unsent finds the member's writes to on-demand collections, which no source
// hears of, without a read for each write. The first write to a collection looks
// it up. As it may become on-demand later, further writes are noted, and looked
// up together after a second or at Close.
type unsent struct {
	mu sync.Mutex // guards the fields below
	// warned has the collections that were looked up, with true for those that were on-demand.
	warned map[string]bool
	// noted has those written since. While it is not nil, a task is waiting to look them up.
	noted map[string]struct{}
}

const (
	unsentPause = time.Second
	// mostLookedUp bounds the memory of a member that writes ever new collections.
	mostLookedUp = 4096
)

// writesRows leaves out truncate, which is the way to have a collection loaded afresh.
func writesRows(kind protocol.OpKind) bool {
	switch kind {
	case protocol.OpPut, protocol.OpInsert, protocol.OpPatch, protocol.OpIncr, protocol.OpUpdate, protocol.OpDelete:
		return true
	}
	return false
}

// warnOfUnsent warns once for each on-demand collection that the member writes.
func (m *Member) warnOfUnsent(ops []protocol.Op) {
	last := ""
	for i := range ops {
		if op := &ops[i]; op.Collection != last && writesRows(op.Kind) {
			if last = op.Collection; m.noteWrite(last) {
				m.warnIfOnDemand(last)
			}
		}
	}
}

// noteWrite reports whether the caller should look the collection up itself.
func (m *Member) noteWrite(collection string) (first bool) {
	u := &m.unsent
	u.mu.Lock()
	defer u.mu.Unlock()
	warned, known := u.warned[collection]
	if warned {
		return false
	}
	if !known && len(u.warned) < mostLookedUp {
		u.warned[collection] = false
		return true
	}
	if u.noted == nil {
		u.noted = map[string]struct{}{}
		_ = m.Go(func(life context.Context) { // a closed member refuses the write
			wait.Sleep(life, unsentPause)
			m.LookUpWrites()
		})
	}
	u.noted[collection] = struct{}{}
	return false
}

// LookUpWrites gives now the warnings that are due for earlier writes. Call it
// before making a collection on-demand, or those would count as writes to it.
func (m *Member) LookUpWrites() {
	m.unsent.mu.Lock()
	noted := m.unsent.noted
	m.unsent.noted = nil
	m.unsent.mu.Unlock()
	for collection := range noted {
		m.warnIfOnDemand(collection)
	}
}

func (m *Member) warnIfOnDemand(collection string) {
	ctx, cancel := context.WithTimeout(context.Background(), unsentPause) // not Life: Close looks up too
	defer cancel()
	stored, err := Read(ctx, m, func(c *adapter.Conn) (adapter.Sourced, error) { return c.Sourced(collection) })
	if err != nil || !stored.OnDemand { // the next write brings another look
		return
	}
	m.unsent.mu.Lock()
	again := m.unsent.warned[collection]
	m.unsent.warned[collection] = true
	m.unsent.mu.Unlock()
	if !again {
		m.warn(fmt.Sprintf("%q is loaded on demand: local writes to it are never sent, and its source may undo them. "+
			"Write where the source reads (in PostgreSQL, with hostd.put), or to a synced collection", collection))
	}
}
