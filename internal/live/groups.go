package live

import (
	"bytes"
	"encoding/json"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/query"
)

// Scan visits the rows that match a filter, and returns the version at which it read them.
// If it must start again, it calls begin again.
type Scan func(where query.Expr, begin func(), visit func(protocol.Row)) (version int64, err error)

// Groups is the result of a query with a grouping, at a version. It remembers what each
// row has added to its groups, as the log does not say what a changed row was. It is not
// safe for concurrent use.
type Groups struct {
	scan       Scan
	collection string
	query      query.Query
	tally      *query.Tally
	version    int64
	// shown orders the groups, which are its rows.
	shown *Result
}

// NewGroups runs q, which must be valid.
func NewGroups(scan Scan, collection string, q query.Query) (g *Groups, err error) {
	g = &Groups{scan: scan, collection: collection, query: q}
	if err = g.reload(); err != nil {
		return nil, err
	}
	q.Where, q.Grouping = query.Expr{}, nil
	if g.shown, err = New(groupStore{g}, collection, q); err != nil {
		return nil, err
	}
	g.shown.unversioned = true
	return g, nil
}

func (g *Groups) reload() (err error) {
	begin := func() { g.tally = query.NewTally(g.query.Grouping, true) }
	if g.version, err = g.scan(g.query.Where, begin, func(row protocol.Row) { g.tally.Put(row.Key, row.Value) }); err == nil {
		g.tally.Changed()
	}
	return err
}

// Version is the version that the result reflects.
func (g *Groups) Version() int64 { return g.version }

// Rows returns the result.
func (g *Groups) Rows() []protocol.Row { return g.shown.Rows() }

// Concerns is as [Result.Concerns].
func (g *Groups) Concerns(change protocol.Change, row query.Row) bool {
	return change.Op == protocol.OpTruncate || g.tally.Has(change.Key) || change.Op == protocol.OpPut && row.Matches(g.query.Where)
}

// Advance is as [Result.Advance].
func (g *Groups) Advance(commit protocol.Commit) ([]Diff, error) {
	if commit.Reset {
		if err := g.reload(); err != nil {
			return nil, err
		}
		return g.shown.Advance(commit)
	}
	if commit.Version <= g.version {
		return nil, nil
	}
	g.version = commit.Version
	for _, change := range commit.Changes {
		switch {
		case change.Collection != g.collection || change.Op == protocol.OpMeta:
		case change.Op == protocol.OpTruncate:
			g.tally.Clear()
		case change.Op == protocol.OpPut && g.query.Where.Match(change.Key, change.Value):
			g.tally.Put(change.Key, change.Value)
		default:
			g.tally.Remove(change.Key)
		}
	}
	return g.shown.Advance(protocol.Commit{Version: g.version, Changes: g.changes()})
}

// changes are those of the groups.
func (g *Groups) changes() (changes []protocol.Change) {
	for _, key := range g.tally.Changed() {
		change := protocol.Change{Collection: g.collection, Key: key, Op: protocol.OpPut, Value: g.tally.Document(key)}
		if change.Value == nil {
			change.Op = protocol.OpDelete
		}
		if held := g.shown.byKey[key]; held == nil || !bytes.Equal(held.Value, change.Value) {
			changes = append(changes, change)
		}
	}
	return changes
}

// groupStore is the Store of the groups.
type groupStore struct{ *Groups }

func (s groupStore) Query(q query.Query) (rows []protocol.Row, version int64, _ error) {
	s.tally.Each(q, func(key string, doc []byte) bool {
		rows = append(rows, protocol.Row{Key: key, Value: doc})
		return true
	})
	return rows, s.version, nil
}

func (groupStore) Meta(string) (json.RawMessage, error) { return nil, nil }
