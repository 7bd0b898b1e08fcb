package member

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/query"
)

// hints keeps a member from repeating one, and from giving many.
type hints struct {
	mu    sync.Mutex // guards tried
	tried []protocol.RowID
}

func (h *hints) isNew(collection, name string) bool {
	const most = 20
	h.mu.Lock()
	defer h.mu.Unlock()
	id := protocol.RowID{Collection: collection, Key: name}
	if len(h.tried) == most || slices.Contains(h.tried, id) {
		return false
	}
	h.tried = append(h.tried, id)
	return true
}

// HintAtQuotes warns of a name in double quotes that stands where text would, if the collection's first rows have no such field.
func (m *Member) HintAtQuotes(collection string, where query.Expr) {
	const sample = 1000
	for _, name := range query.Misquoted(where) {
		if !m.hints.isNew(collection, name) {
			continue
		}
		seen, found := 0, false
		err := m.Read(m.life, func(c *adapter.Conn) error {
			return c.Rows(m.life, collection, func(row protocol.Row) bool {
				seen, found = seen+1, query.HasField(row.Value, name)
				return !found && seen < sample
			})
		})
		if err == nil && !found {
			m.warn(fmt.Sprintf("in a filter, %.80q in double quotes is a field; text goes in single quotes: '%.80s'", name, strings.ReplaceAll(name, "'", "''")))
		}
	}
}

func (m *Member) hintAtOps(ops []protocol.Op) {
	for i := range ops {
		if op := &ops[i]; bytes.HasPrefix(op.Where, []byte(`"`)) {
			q, _ := protocol.Selection(op) // the ops were checked
			m.HintAtQuotes(op.Collection, q.Where)
		}
	}
}
