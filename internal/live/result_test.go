package live

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/query"
)

// memory is a Store that can be ahead of the commits that a Result has heard.
type memory struct {
	rows    map[string]protocol.Row
	log     []protocol.Commit
	queries int
}

func (m *memory) commit(changes ...protocol.Change) protocol.Commit {
	commit := protocol.Commit{Version: int64(len(m.log) + 1)}
	for _, c := range changes {
		row, exists := m.rows[c.Key]
		row.Key, row.Version, c.Collection = c.Key, commit.Version, "c"
		switch {
		case c.Op == protocol.OpTruncate:
			clear(m.rows)
		case c.Op == protocol.OpDelete:
			delete(m.rows, c.Key)
		case c.Op == protocol.OpPut:
			row.Value = c.Value
			m.rows[c.Key] = row
		case exists:
			row.Meta = c.Value
			m.rows[c.Key] = row
		default:
			continue
		}
		commit.Changes = append(commit.Changes, c)
	}
	m.log = append(m.log, commit)
	return commit
}

func (m *memory) Meta(key string) (json.RawMessage, error) { return m.rows[key].Meta, nil }

func (m *memory) Query(q query.Query) ([]protocol.Row, int64, error) {
	m.queries++
	rows, places := []protocol.Row{}, map[string]query.Position{}
	for key, row := range m.rows {
		if q.Where.Match(key, row.Value) {
			rows, places[key] = append(rows, row), q.OrderBy.Position(key, row.Value)
		}
	}
	slices.SortFunc(rows, func(a, b protocol.Row) int { return q.OrderBy.Compare(places[a.Key], places[b.Key]) })
	rows = rows[min(q.Offset, len(rows)):]
	if q.Limit != nil {
		rows = rows[:min(*q.Limit, len(rows))]
	}
	return rows, int64(len(m.log)), nil
}

func put(key string, n int) protocol.Change {
	return protocol.Change{Op: protocol.OpPut, Key: key, Value: fmt.Appendf(nil, `{"n":%d}`, n)}
}

func start(t *testing.T, m *memory, where string, limit *int, offset int) *Result {
	t.Helper()
	filter, _ := query.Parse(where)
	order, _ := query.ParseOrder("n")
	r, err := New(m, "c", query.Query{Where: filter, OrderBy: order, Limit: limit, Offset: offset})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestEachKindOfDiffAndSilence(t *testing.T) {
	m := &memory{rows: map[string]protocol.Row{}}
	m.commit(put("a", 10), put("b", 20), put("c", 30), put("d", 40))
	r := start(t, m, "n > 0", new(3), 0)
	for _, step := range []struct {
		changes []protocol.Change
		want    string
	}{
		{[]protocol.Change{put("z", 99), put("y", -1)}, ""},
		{[]protocol.Change{put("b", 21)}, "changed b 1 1"},
		{[]protocol.Change{put("a", 25)}, "moved a 0 1"},
		{[]protocol.Change{put("e", 1)}, "left c 2 -1, entered e -1 0"},
		{[]protocol.Change{put("b", -1)}, "left b 1 -1, entered c -1 2"},
		{[]protocol.Change{put("x", 2), {Op: protocol.OpDelete, Key: "x"}}, ""},
		{[]protocol.Change{{Op: protocol.OpTruncate}, put("a", 5)}, "left e 0 -1, left c 2 -1, changed a 1 0"},
	} {
		diffs, err := r.Advance(m.commit(step.changes...))
		var got []string
		for _, d := range diffs {
			got = append(got, fmt.Sprint(d.Kind, " ", d.Row.Key, " ", d.From, d.Index))
		}
		if err != nil || strings.Join(got, ", ") != step.want {
			t.Fatalf("got %q, %v; want %q", got, err, step.want)
		}
	}
	if m.queries != 1 {
		t.Errorf("the query ran %d times", m.queries)
	}
}

func TestResultCatchesUpWhenItLagsOrLosesItsReserve(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, limit := range []*int{nil, new(0), new(5)} {
		m := &memory{rows: map[string]protocol.Row{}}
		r := start(t, m, "n % 7 != 0", limit, 2)
		shown := []protocol.Row{}
		for range 100 {
			heard := len(m.log)
			for range 1 + random.IntN(3) {
				var changes []protocol.Change
				deleting := random.IntN(8) == 0
				for range 1 << random.IntN(11) {
					change := put(fmt.Sprint(random.IntN(250)), random.IntN(60))
					if deleting {
						change.Op = protocol.OpDelete
					} else if random.IntN(5) == 0 {
						change.Op = protocol.OpMeta
					}
					changes = append(changes, change)
				}
				m.commit(changes...)
			}
			commits := m.log[heard:]
			if random.IntN(20) == 0 {
				commits = []protocol.Commit{{Reset: true}}
			}
			for _, commit := range commits {
				diffs, err := r.Advance(commit)
				if err != nil {
					t.Fatal(err)
				}
				for _, d := range diffs {
					if d.From >= 0 {
						shown[d.From].Key = ""
					}
				}
				shown = slices.DeleteFunc(shown, func(row protocol.Row) bool { return row.Key == "" })
				for _, d := range diffs {
					if d.Index >= 0 {
						shown = slices.Insert(shown, d.Index, d.Row)
					}
				}
			}
			if want, _, _ := m.Query(r.query); !reflect.DeepEqual(shown, want) || !reflect.DeepEqual(r.Rows(), want) {
				t.Fatalf("at version %d:\ngot  %v\nwant %v", len(m.log), shown, want)
			}
		}
	}
}

// The diffs of a few edits must be those that a comparison of the whole results gives.
func TestSmallCommitsToALongResultGiveTheDiffsOfAWholeComparison(t *testing.T) {
	const keys = 6 * chunkSize
	random := rand.New(rand.NewPCG(3, 4))
	for _, window := range []struct {
		limit  *int
		offset int
	}{{nil, 0}, {nil, chunkSize}, {new(2 * chunkSize), 3}, {new(1), 1}} {
		m := &memory{rows: map[string]protocol.Row{}}
		for key := range keys {
			m.commit(put(fmt.Sprint(key), key))
		}
		r := start(t, m, "n % 9 != 0", window.limit, window.offset)
		for step := range 400 {
			var changes []protocol.Change
			for range 1 << random.IntN(6) {
				// First all gather at the front, which splits chunks. Then they go, which joins them.
				change := put(fmt.Sprint(random.IntN(keys)), random.IntN(chunkSize))
				if step > 200 && random.IntN(8) > 0 {
					change.Op = protocol.OpDelete
				}
				changes = append(changes, change)
			}
			before, commit := r.visible(), m.commit(changes...)
			concerns := slices.ContainsFunc(commit.Changes, func(c protocol.Change) bool { return r.Concerns(c, query.NewSharedRow(c.Key, c.Value)) })
			got, err := r.Advance(commit)
			if want := diff(mismatches(before, r.visible(), r.compare)); err != nil || !reflect.DeepEqual(got, want) || len(got) > 0 && !concerns {
				t.Fatalf("step %d concerns it: %t, and gave %v, %v; want %v", step, concerns, got, err, want)
			}
		}
		if want, _, _ := m.Query(r.query); !reflect.DeepEqual(r.Rows(), want) {
			t.Errorf("with the offset %d, the result differs from the query's", window.offset)
		}
	}
}
