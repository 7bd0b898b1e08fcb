package postgres

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/query"
)

// mirror keeps a local collection equal to the union of what is in demand, for
// one run of a source. Each step takes the latest value of every row that has
// changed since the cursor. That is harmless to repeat, so a subset that was
// read at an earlier point joins by moving the cursor back.
type mirror struct {
	ctx     context.Context // that of the run
	session *session
	feed    *hostd.Feed

	mu     sync.Mutex // guards the fields below, and is held for each step
	cursor protocol.Position
	views  map[string]*view // by the id of their subset
	// pinned counts the demands for a row by its key, and viewed the views that include it.
	pinned, viewed map[string]int
	inherited      map[string]bool  // pinned only because an earlier run left them
	hashes         map[string]int64 // the hash of each local row
	// fetched has the values that this step has read, nil for an absent row;
	// released lists the rows that have lost a pin or a view in it.
	fetched  map[string][]byte
	released []string
}

// view is a loaded subset. That of a single row counts in pinned instead of keys.
type view struct {
	hostd.Subset
	keys map[string]bool
	// last is the place of the last row, if a limit has cut others off.
	last *query.Position
}

func newMirror(ctx context.Context, s *session, feed *hostd.Feed) *mirror {
	return &mirror{
		ctx: ctx, session: s, feed: feed, views: map[string]*view{}, inherited: map[string]bool{},
		pinned: map[string]int{}, viewed: map[string]int{}, hashes: map[string]int64{}, fetched: map[string][]byte{},
	}
}

func valueHash(value []byte) int64 { return protocol.RowState{Value: value}.Hash() }

// inherit pins the rows that an earlier run has left, and brings them up to
// date. Clearing them instead would empty every live query at each failover.
func (m *mirror) inherit(local *hostd.Collection[json.RawMessage]) error {
	for row, err := range local.All(m.ctx) {
		if err != nil {
			return err
		}
		m.hashes[row.Key], m.pinned[row.Key], m.inherited[row.Key] = valueHash(row.Value), 1, true
	}
	if err := m.reload(); err != nil {
		return err
	}
	return m.commit()
}

// disinherit leaves a row to the demand for it.
func (m *mirror) disinherit(key string) {
	if m.inherited[key] {
		delete(m.inherited, key)
		m.unpin(key)
	}
}

// sweep drops the inherited rows that nobody has asked for again.
func (m *mirror) sweep() {
	for key := range m.inherited {
		m.disinherit(key)
	}
}

func decrement(counts map[string]int, key string) {
	if counts[key]--; counts[key] == 0 {
		delete(counts, key)
	}
}

func (m *mirror) unpin(key string) {
	decrement(m.pinned, key)
	m.released = append(m.released, key)
}

// setIncluded puts a row into a view, or takes it out.
func (m *mirror) setIncluded(v *view, key string, included bool) {
	switch {
	case included && !v.keys[key]:
		v.keys[key] = true
		m.viewed[key]++
		m.disinherit(key)
	case !included && v.keys[key]:
		delete(v.keys, key)
		decrement(m.viewed, key)
		m.released = append(m.released, key)
	}
}

func (m *mirror) read(ctx context.Context, v *view) ([]ranked, protocol.Head, error) {
	limit := -1
	if v.Limit != nil {
		limit = *v.Limit
	}
	return m.session.selectRows(ctx, m.feed.Collection(), v.Where, v.OrderBy, limit)
}

// fill makes rows the whole of a view.
func (m *mirror) fill(v *view, rows []ranked) {
	for key := range v.keys {
		m.setIncluded(v, key, false)
	}
	for _, row := range rows {
		m.setIncluded(v, row.key, true)
		m.fetched[row.key] = row.value
	}
	if v.last = nil; v.Limit != nil && len(rows) == *v.Limit && len(rows) > 0 {
		v.last = new(rows[len(rows)-1].place)
	}
}

// load reads outside the lock, so that a slow subset delays no other.
func (m *mirror) load(ctx context.Context, subset hostd.Subset) (err error) {
	var (
		v      = &view{Subset: subset, keys: map[string]bool{}}
		rows   []ranked
		values map[string][]byte
		head   protocol.Head
	)
	if subset.Key != "" {
		values, head, err = m.session.selectKeys(ctx, m.feed.Collection(), []string{subset.Key})
	} else {
		rows, head, err = m.read(ctx, v)
	}
	if err != nil {
		return err
	}
	return m.change(func() {
		if m.views[subset.ID] = v; subset.Key != "" {
			m.pinned[subset.Key]++
			m.disinherit(subset.Key)
		}
		maps.Copy(m.fetched, values)
		m.fill(v, rows)
		if head.Seq < m.cursor.Seq { // the rows may be older than what steps have read meanwhile
			m.cursor = head.Position
		}
	})
}

func (m *mirror) unload(subset hostd.Subset) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	v := m.views[subset.ID]
	if v == nil { // its load failed
		return nil
	}
	if delete(m.views, subset.ID); v.Key != "" {
		m.unpin(v.Key)
	}
	m.fill(v, nil)
	return m.commit()
}

// change makes a change to the demand, if one is given, and catches up. After a
// failure the counts and hashes may be ahead of the rows, so the run starts again.
func (m *mirror) change(change func()) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if change != nil {
		change()
	}
	err := m.catchUp()
	if err == nil {
		err = m.commit()
	}
	if err != nil {
		m.feed.Restart(err)
	}
	return err
}

// catchUp reads what has changed since the cursor, or everything if the log cannot tell.
func (m *mirror) catchUp() error {
	changed, head, err := m.session.changedSince(m.ctx, m.feed.Collection(), m.cursor)
	if err != nil {
		return err
	} else if changed == nil {
		return m.reload()
	}
	if m.cursor = head.Position; len(changed) == 0 {
		return nil
	}
	maps.Copy(m.fetched, changed)
	var stale []*view
	for _, v := range m.views {
		if v.Key == "" && !m.follow(v, changed) {
			stale = append(stale, v)
		}
	}
	return m.reread(stale)
}

// follow applies changes to a view. It returns false if only the server can
// tell which rows are within the view's limit now.
func (m *mirror) follow(v *view, changed map[string][]byte) bool {
	for key, value := range changed {
		matches := value != nil && v.Match(key, value)
		if v.Limit == nil {
			m.setIncluded(v, key, matches)
		} else if v.keys[key] || matches && (v.last == nil || v.OrderBy.Compare(v.OrderBy.Position(key, value), *v.last) < 0) {
			return false
		}
	}
	return true
}

func (m *mirror) reread(views []*view) error {
	for _, v := range views {
		rows, _, err := m.read(m.ctx, v)
		if err != nil {
			return err
		}
		m.fill(v, rows)
	}
	return nil
}

// reload reads all that is in demand afresh.
func (m *mirror) reload() error {
	values, head, err := m.session.selectKeys(m.ctx, m.feed.Collection(), slices.Collect(maps.Keys(m.pinned)))
	if err != nil {
		return err
	}
	m.cursor, m.fetched = head.Position, values
	return m.reread(slices.DeleteFunc(slices.Collect(maps.Values(m.views)), func(v *view) bool { return v.Key != "" }))
}

// commit brings the local rows in line with what the step has fetched and
// released, in one commit unless that would be too large.
func (m *mirror) commit() error {
	const maxBytes = 32 << 20
	wanted := func(key string) bool { return m.pinned[key] > 0 || m.viewed[key] > 0 }
	var puts, ops []hostd.Op
	remove := func(key string) {
		if _, stored := m.hashes[key]; stored {
			delete(m.hashes, key)
			ops = append(ops, hostd.Delete(m.feed.Collection(), key))
		}
	}
	for _, key := range m.released {
		if !wanted(key) {
			remove(key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(m.fetched)) {
		if value := m.fetched[key]; value == nil || !wanted(key) {
			remove(key)
		} else if hash := valueHash(value); hash != m.hashes[key] {
			m.hashes[key] = hash
			puts = append(puts, hostd.Put(m.feed.Collection(), key, json.RawMessage(value)))
		}
	}
	m.fetched, m.released = map[string][]byte{}, nil
	ops = append(ops, puts...) // after the deletes, which may free a value in a unique index
	for len(ops) > 0 {
		n := 0
		for size := 0; n < len(ops) && size < maxBytes; n++ {
			size += rowSize(protocol.RowState{RowID: protocol.RowID{Collection: ops[n].Collection, Key: ops[n].Key}, Value: ops[n].Value})
		}
		if err := m.feed.Commit(m.ctx, ops[:n]...); err != nil {
			return err
		}
		ops = ops[n:]
	}
	return nil
}
