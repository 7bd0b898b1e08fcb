package lockmgr

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
)

type lineKey struct {
	name string
	mode Mode
}

// A line is the goroutines that wait for one name and mode. A blocking flock
// cannot be cancelled, so one goroutine blocks for the whole line: however
// many waits are abandoned, they cost one thread until the lock is next free.
type line struct {
	waiters []chan grant
}

type grant struct {
	lock *Lock
	err  error
}

func (m *Manager) queued(key lineKey) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	l := m.lines[key]
	return l != nil && len(l.waiters) > 0
}

func (m *Manager) wait(ctx context.Context, key lineKey) (*Lock, error) {
	granted := make(chan grant, 1)
	m.mu.Lock()
	l := m.lines[key]
	if l == nil {
		l = &line{}
		m.lines[key] = l
		go m.serve(key, l)
	}
	l.waiters = append(l.waiters, granted)
	m.mu.Unlock()

	select {
	case g := <-granted:
		return g.lock, g.err
	case <-ctx.Done():
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if i := slices.Index(l.waiters, granted); i >= 0 {
		l.waiters = slices.Delete(l.waiters, i, i+1)
		return nil, ctx.Err()
	}
	g := <-granted
	return g.lock, g.err
}

func (m *Manager) serve(key lineKey, l *line) {
	for m.stillWanted(key, l) {
		file := m.open(key.name)
		block := file.Lock
		if key.mode == Shared {
			block = file.RLock
		}
		err := block()
		m.mu.Lock()
		var g grant
		switch {
		case len(l.waiters) == 0:
			_ = file.Unlock()
		case err == nil:
			g.lock = adopt(file)
		case errors.Is(err, os.ErrNotExist):
			g.err = m.makeDir()
		default:
			g.err = fmt.Errorf("lock %q: %w", key.name, err)
		}
		if g != (grant{}) {
			l.waiters[0] <- g
			l.waiters = l.waiters[1:]
		}
		m.mu.Unlock()
	}
}

// stillWanted ends the line if nobody stands in it.
func (m *Manager) stillWanted(key lineKey, l *line) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(l.waiters) == 0 {
		delete(m.lines, key)
	}
	return len(l.waiters) > 0
}
