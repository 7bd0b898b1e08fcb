// Package live keeps a query's result current from the commits that follow it.
//
// It holds the result and a reserve of the rows just past its limit, and
// evaluates each change in Go. The query runs again only when the reserve is
// used up, so an update costs what the commit changed, whatever the size of the
// collection or of the result.
package live

import (
	"bytes"
	"cmp"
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
	// unversioned says that the rows are groups, whose version stays 0.
	unversioned bool

	version int64
	// held is every matching row up to horizon, in order; without a horizon, all of them.
	held    *ranked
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
	r.held = newRanked(nil, r.compare)
	return r, r.reload()
}

// Version is the version that the result reflects.
func (r *Result) Version() int64 { return r.version }

// Rows returns the result.
func (r *Result) Rows() []protocol.Row {
	rows := make([]protocol.Row, 0, max(min(r.held.size, r.end)-r.query.Offset, 0))
	for _, e := range r.held.between(r.query.Offset, r.end) {
		rows = append(rows, e.Row)
	}
	return rows
}

func (r *Result) visible() (entries []*entry) {
	for _, e := range r.held.between(r.query.Offset, r.end) {
		entries = append(entries, e)
	}
	return entries
}

// Concerns is false for a change to the collection that leaves the Result as it is.
// row is the change's key and value.
func (r *Result) Concerns(change protocol.Change, row query.Row) bool {
	if change.Op == protocol.OpPut && r.byKey[change.Key] == nil {
		_, held := r.admit(row)
		return held
	}
	return change.Op == protocol.OpTruncate || r.byKey[change.Key] != nil
}

// Advance takes the next commit that may concern it, and returns how the result differs.
// If the query had to run again the version moves past the commit's, and the commits
// up to there are then ignored. After an error the Result is of no more use.
func (r *Result) Advance(commit protocol.Commit) ([]Diff, error) {
	if !commit.Reset && commit.Version <= r.version {
		return nil, nil
	}
	var e edits
	if !commit.Reset {
		r.version = commit.Version
		e = r.collect(commit)
	}
	var gone, came []place
	switch {
	case commit.Reset || r.horizon != nil && r.held.size-len(e.removed)+len(e.added) < r.end:
		before := r.visible()
		if err := r.reload(); err != nil {
			return nil, err
		}
		gone, came = mismatches(before, r.visible(), r.compare)
	case e.truncated:
		before := r.visible()
		r.held = newRanked(nil, r.compare)
		_, came = r.edit(e)
		gone, _ = mismatches(before, nil, r.compare)
	default:
		gone, came = r.edit(e)
	}
	if err := r.readMeta(came); err != nil {
		return nil, err
	}
	return diff(gone, came), nil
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
	r.version, r.held, r.byKey, r.horizon = version, newRanked(held, r.compare), byKey, nil
	if q.Limit != nil && len(held) == *q.Limit {
		r.horizon = &held[len(held)-1].position
	}
	return nil
}

// edits are what a commit does to the entries that are held.
type edits struct {
	truncated      bool
	removed, added []*entry
}

// collect brings byKey up to date, and returns what held needs for that.
func (r *Result) collect(commit protocol.Commit) (e edits) {
	added := map[*entry]bool{}
	for _, change := range commit.Changes {
		if change.Collection != r.collection {
			continue
		}
		if change.Op == protocol.OpTruncate {
			e, r.byKey, r.horizon = edits{truncated: true}, map[string]*entry{}, nil
			continue
		}
		old := r.byKey[change.Key]
		if old != nil && !added[old] {
			e.removed = append(e.removed, old)
		}
		delete(r.byKey, change.Key)
		if next := r.changed(old, change); next != nil {
			e.added, added[next] = append(e.added, next), true
			r.byKey[change.Key] = next
		}
	}
	e.added = slices.DeleteFunc(e.added, func(a *entry) bool { return r.byKey[a.Key] != a })
	return e
}

// edit changes held, and returns the entries that have left the result and come into it.
// Beside those that are edited, only a few at its two ends can have been pushed out or in.
func (r *Result) edit(e edits) (gone, came []place) {
	const none = -1
	ranks := make(map[*entry]int, len(e.removed)+len(e.added)) // before the edits
	for _, removed := range e.removed {
		ranks[removed] = r.held.rank(removed)
	}
	for _, edge := range []int{r.query.Offset, r.end} {
		if 0 < edge && edge < math.MaxInt {
			for rank, near := range r.held.between(edge-len(e.added), edge+min(len(e.removed), math.MaxInt-edge)) {
				ranks[near] = rank
			}
		}
	}
	for _, removed := range e.removed {
		r.held.remove(removed)
	}
	for _, added := range e.added {
		r.held.insert(added)
		ranks[added] = none
	}
	shown := func(rank int) bool { return r.query.Offset <= rank && rank < r.end }
	for candidate, before := range ranks {
		after := none
		if r.byKey[candidate.Key] == candidate {
			after = r.held.rank(candidate)
		}
		if shown(before) && !shown(after) {
			gone = append(gone, place{candidate, before - r.query.Offset})
		} else if shown(after) && !shown(before) {
			came = append(came, place{candidate, after - r.query.Offset})
		}
	}
	byIndex := func(a, b place) int { return cmp.Compare(a.index, b.index) }
	slices.SortFunc(gone, byIndex)
	slices.SortFunc(came, byIndex)
	r.trim()
	return gone, came
}

// trim lets go of what is past the reserve.
func (r *Result) trim() {
	for r.end < math.MaxInt && r.held.size > r.end+reserve {
		delete(r.byKey, r.held.last().Key)
		r.held.remove(r.held.last())
		r.horizon = &r.held.last().position
	}
}

// admit returns a row's position, if it is to be held.
func (r *Result) admit(row query.Row) (p query.Position, held bool) {
	if !row.Matches(r.query.Where) {
		return p, false
	}
	order := r.query.OrderBy
	p = row.Position(order)
	return p, (r.after == nil || order.Compare(p, *r.after) > 0) && (r.horizon == nil || order.Compare(p, *r.horizon) <= 0)
}

// changed returns the row after change, or nil if it is not to be held.
func (r *Result) changed(old *entry, change protocol.Change) *entry {
	e := entry{metaUnread: true}
	if old != nil {
		e = *old
	}
	switch {
	case change.Op == protocol.OpMeta && old != nil:
		e.Meta, e.metaUnread = bytes.Clone(change.Value), false
		if string(e.Meta) == "null" {
			e.Meta = nil
		}
	case change.Op == protocol.OpPut:
		position, held := r.admit(query.NewRow(change.Key, change.Value))
		if !held {
			return nil
		}
		e.Key, e.Value, e.position = change.Key, bytes.Clone(change.Value), position // other queries have the same commit
	default:
		return nil
	}
	if !r.unversioned {
		e.Version = r.version
	}
	return &e
}

// readMeta completes the rows that are about to be shown. If the store is ahead
// of the result, so may their metadata be, until the commits between arrive.
func (r *Result) readMeta(came []place) (err error) {
	for _, p := range came {
		if p.metaUnread {
			if p.Meta, err = r.store.Meta(p.Key); err != nil {
				return err
			}
			p.metaUnread = false
		}
	}
	return nil
}
