// Package live keeps a query's result current from the commits that follow it.
//
// It holds the result and a reserve of the rows just past its limit, and
// evaluates each change in Go. The query runs again only when the reserve is
// used up, so an update's cost does not depend on the size of the collection.
package live

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/query"
)

// reserve is how many rows past the limit are kept.
const reserve = 100

// Store reads the collection as it is now.
type Store interface {
	// Query returns q's rows and the version at which it read them.
	Query(q query.Query) ([]protocol.Row, int64, error)
	// Meta returns a row's metadata, or nil.
	Meta(key string) (json.RawMessage, error)
}

// entry is one state of a row. Once it has been shown it never changes, so
// the same pointer means the same state.
type entry struct {
	protocol.Row
	position query.Position
	// metaUnread marks a row known only from a put, which carries no metadata.
	metaUnread bool
}

// Result is a query's result at a version. It is not safe for concurrent use.
type Result struct {
	store      Store
	collection string
	query      query.Query
	after      *query.Position
	end        int // offset plus limit

	version int64
	// held is every matching row up to horizon, in order; without a horizon, all of them.
	held    []*entry
	horizon *query.Position
	byKey   map[string]*entry
}

// New runs q, which must be valid.
func New(store Store, collection string, q query.Query) (*Result, error) {
	r := &Result{store: store, collection: collection, query: q, end: math.MaxInt}
	if q.Limit != nil && *q.Limit < math.MaxInt-reserve-q.Offset {
		r.end = q.Offset + *q.Limit
	}
	if q.After != "" {
		after, err := q.OrderBy.ParseCursor(q.After)
		if err != nil {
			return nil, err
		}
		r.after = &after
	}
	return r, r.reload()
}

// Version is the version that the result reflects.
func (r *Result) Version() int64 { return r.version }

// Rows returns the result.
func (r *Result) Rows() []protocol.Row {
	rows := make([]protocol.Row, len(r.visible()))
	for i, e := range r.visible() {
		rows[i] = e.Row
	}
	return rows
}

func (r *Result) visible() []*entry {
	return r.held[min(r.query.Offset, len(r.held)):min(r.end, len(r.held))]
}

// Advance takes the next commit and returns how the result differs. If the
// query had to run again the version moves past the commit's, and the commits
// up to there are then ignored. After an error the Result is of no more use.
func (r *Result) Advance(commit protocol.Commit) ([]Diff, error) {
	if !commit.Reset && commit.Version <= r.version {
		return nil, nil
	}
	before := r.visible()
	var err error
	if !commit.Reset {
		r.version = commit.Version
		if !r.apply(commit) {
			return nil, nil
		}
	}
	if commit.Reset || r.horizon != nil && len(r.held) < r.end {
		err = r.reload()
	} else {
		err = r.readMeta()
	}
	if err != nil {
		return nil, err
	}
	return diff(before, r.visible(), r.compare), nil
}

func (r *Result) compare(a, b *entry) int { return r.query.OrderBy.Compare(a.position, b.position) }

func (r *Result) reload() error {
	q := r.query
	q.Offset, q.Limit = 0, nil
	if r.end < math.MaxInt {
		q.Limit = new(r.end + reserve)
	}
	rows, version, err := r.store.Query(q)
	if err != nil {
		return err
	}
	held, byKey := make([]*entry, len(rows)), make(map[string]*entry, len(rows))
	for i, row := range rows {
		e := r.byKey[row.Key]
		if e == nil || e.metaUnread || e.Version != row.Version || !bytes.Equal(e.Value, row.Value) || !bytes.Equal(e.Meta, row.Meta) {
			e = &entry{Row: row, position: q.OrderBy.Position(row.Key, row.Value)}
		}
		held[i], byKey[row.Key] = e, e
	}
	r.version, r.held, r.byKey, r.horizon = version, held, byKey, nil
	if q.Limit != nil && len(held) == *q.Limit {
		r.horizon = &held[len(held)-1].position
	}
	return nil
}

// apply brings held up to date, in a new slice, and reports whether it changed.
func (r *Result) apply(commit protocol.Commit) bool {
	var removed, added []*entry
	kept, truncated := r.held, false
	for _, change := range commit.Changes {
		if change.Collection != r.collection {
			continue
		}
		if change.Op == protocol.OpTruncate {
			clear(r.byKey)
			kept, removed, truncated, r.horizon = nil, nil, true, nil
			continue
		}
		old := r.byKey[change.Key]
		if old != nil {
			removed = append(removed, old)
			delete(r.byKey, change.Key)
		}
		if e := r.changed(old, change); e != nil {
			added = append(added, e)
			r.byKey[change.Key] = e
		}
	}
	if len(removed) == 0 && len(added) == 0 && !truncated {
		return false
	}
	added = slices.DeleteFunc(added, func(e *entry) bool { return r.byKey[e.Key] != e })
	r.held = r.merge(kept, removed, added)
	if r.end < math.MaxInt && len(r.held) > r.end+reserve {
		for _, e := range r.held[r.end+reserve:] {
			delete(r.byKey, e.Key)
		}
		r.held = slices.Clone(r.held[:r.end+reserve])
		r.horizon = &r.held[len(r.held)-1].position
	}
	return true
}

// changed returns the row after change, or nil if it is not to be held.
func (r *Result) changed(old *entry, change protocol.Change) *entry {
	e := entry{metaUnread: true}
	if old != nil {
		e = *old
	}
	switch {
	case change.Op == protocol.OpMeta && old != nil:
		e.Meta, e.metaUnread = change.Value, false
		if string(e.Meta) == "null" {
			e.Meta = nil
		}
	case change.Op == protocol.OpPut && r.query.Where.Match(change.Key, change.Value):
		order := r.query.OrderBy
		e.Key, e.Value, e.position = change.Key, change.Value, order.Position(change.Key, change.Value)
		if r.after != nil && order.Compare(e.position, *r.after) <= 0 || r.horizon != nil && order.Compare(e.position, *r.horizon) > 0 {
			return nil
		}
	default:
		return nil
	}
	e.Version = r.version
	return &e
}

// merge returns kept without removed and with added, in order. It compares only
// to find the places of those; the rows between are copied.
func (r *Result) merge(kept, removed, added []*entry) []*entry {
	edits := slices.Concat(removed, added)
	slices.SortStableFunc(edits, r.compare)
	merged := make([]*entry, 0, len(kept)+len(added))
	for _, e := range edits {
		i, _ := slices.BinarySearchFunc(kept, e, r.compare)
		merged, kept = append(merged, kept[:i]...), kept[i:]
		if len(kept) > 0 && kept[0] == e {
			kept = kept[1:]
		} else if r.byKey[e.Key] == e {
			merged = append(merged, e)
		}
	}
	return append(merged, kept...)
}

// readMeta completes the rows that are about to be shown. If the store is ahead
// of the result, so may their metadata be, until the commits between arrive.
func (r *Result) readMeta() (err error) {
	for _, e := range r.visible() {
		if e.metaUnread {
			if e.Meta, err = r.store.Meta(e.Key); err != nil {
				return err
			}
			e.metaUnread = false
		}
	}
	return nil
}
