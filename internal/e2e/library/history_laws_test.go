package library

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

// world has each row's fields by "collection/key". Its metadata is the field "(meta)".
type world map[string]map[string]any

var lawCollections = []string{"c", "d"}

func (w world) set(t *testing.T, name string, value, meta raw) {
	var fields map[string]any
	check(t, json.Unmarshal(value, &fields))
	if w[name] = fields; meta != nil && string(meta) != "null" {
		fields["(meta)"] = string(meta)
	}
}

func (w world) meta(name string) raw {
	if meta, has := w[name]["(meta)"].(string); has {
		return raw(meta)
	}
	return nil
}

// replay returns the world after each version of the log, from 0.
func replay(t *testing.T, db *hostd.DB) []world {
	worlds := []world{{}}
	for commit, err := range db.Changes(t.Context(), 0) {
		check(t, err)
		w := maps.Clone(worlds[commit.Version-1])
		for _, change := range commit.Changes {
			switch name := change.Collection + "/" + change.Key; change.Op {
			case hostd.OpPut:
				w.set(t, name, change.Value, w.meta(name))
			case hostd.OpMeta:
				fields := maps.Clone(w[name])
				delete(fields, "(meta)")
				w.set(t, name, must(json.Marshal(fields))(t), change.Value)
			case hostd.OpDelete:
				delete(w, name)
			case hostd.OpTruncate:
				maps.DeleteFunc(w, func(row string, _ map[string]any) bool { return row[:len(name)] == name })
			}
		}
		worlds = append(worlds, w)
	}
	return worlds
}

// worldAt reads the present if the version is negative.
func worldAt(t *testing.T, db *hostd.DB, version int64) world {
	w := world{}
	for _, name := range lawCollections {
		all := rows(db, name).All(t.Context())
		if version >= 0 {
			all = rows(db, name).At(version).All(t.Context())
		}
		for row, err := range all {
			check(t, err)
			w.set(t, name+"/"+row.Key, row.Value, row.Meta)
		}
	}
	return w
}

func wantWorld(t *testing.T, law string, got, want world) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\ngot  %v\nwant %v", law, got, want)
	}
}

func randomOps(r *rand.Rand) (ops []hostd.Op) {
	pick := func(texts ...string) string { return texts[r.IntN(len(texts))] }
	field := func() string { return pick("n", "m", "x", "y") }
	document := func() raw {
		return raw(fmt.Sprintf(`{%q:%s,%q:%d}`, pick("x", "y"), pick(`"text"`, "null", "[1]", `{"p":1}`, "2.5"), pick("n", "m"), r.IntN(3)))
	}
	for range 1 + r.IntN(3) {
		c, key := pick(lawCollections...), pick("a", "b", "c")
		ops = append(ops, []hostd.Op{
			hostd.Put(c, key, document()), hostd.Patch(c, key, document()), hostd.Patch(c, key, raw(fmt.Sprintf(`{%q:%d}`, field(), r.IntN(9)))),
			hostd.Incr(c, key, pick("n", "m"), r.Int64N(7)-3), hostd.Incr(c, key, field(), 1), hostd.Unset(c, key, field()),
			hostd.Delete(c, key), hostd.Insert(c, key, document()), hostd.SetRowMeta(c, key, raw(pick("1", "2", "null"))),
			hostd.UpdateQuery(c, hostd.Query{Where: "n > 1"}, document()),
			[]hostd.Op{hostd.Truncate(c), hostd.DeleteWhere(c, "m = 1"), hostd.Incr(c, key, "n", 5)}[r.IntN(3)],
		}[r.IntN(11)])
	}
	return ops
}

// crowd is members that commit through leaders in other processes, which it kills now and then, and one that commits direct.
type crowd struct {
	t       *testing.T
	g       *hostdtest.Group
	r       *rand.Rand
	members []*hostd.DB
}

// commit returns version 0 for ops that were refused.
func (c *crowd) commit(ops ...hostd.Op) int64 {
	c.t.Helper()
	var doomed *hostdtest.Process
	if c.r.IntN(40) == 0 {
		doomed = c.g.Leader()
		c.g.Spawn()
	}
	pending := c.members[c.r.IntN(len(c.members))].Send(within(c.t, time.Minute), ops)
	if doomed != nil {
		doomed.Kill()
	}
	receipt, err := pending.Wait()
	if ops[0].Kind == hostd.OpUndo && errors.Is(err, hostd.ErrUndoConflict) || ops[0].Kind != hostd.OpUndo && (errors.Is(err, hostd.ErrConflict) || errors.Is(err, hostd.ErrNotFound)) {
		return 0
	}
	check(c.t, err)
	return receipt.Version
}

func TestTheLawsOfHistory(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			g := hostdtest.New(t)
			g.Spawn()
			db := g.Open(hostd.OneShot())
			c := &crowd{t, g, rand.New(rand.NewPCG(seed, 19)), []*hostd.DB{db, g.Open(hostd.OneShot()), g.Open(hostd.WithoutBus())}}
			for range 10 {
				c.commit(randomOps(c.r)...)
			}
			start := must(db.Version(t.Context()))(t)
			for _, name := range lawCollections {
				check(t, rows(db, name).KeepHistory(t.Context(), hostd.Retention{}))
			}
			undone := 0
			for range 70 {
				if head := c.commit(randomOps(c.r)...); head != 0 && c.r.IntN(2) == 0 && undoAndRedo(c, db, max(start+1, head-c.r.Int64N(8))) {
					undone++
				}
			}
			if undone < 10 {
				t.Errorf("only %d commits were undone", undone)
			}

			worlds := replay(t, db)
			head := int64(len(worlds) - 1)
			for version := start; version <= head; version++ {
				wantPast(t, db, version, worlds[version])
			}
			for version := head; version > start; {
				var group []int64
				for size := 1 + c.r.IntN(4); len(group) < size && version > start; version-- {
					group = append(group, version)
				}
				if c.commit(hostd.Undo(group...)) == 0 {
					t.Fatalf("going backwards, the undo of %v met a conflict", group)
				}
				wantWorld(t, fmt.Sprint("undoing backwards restores version ", version), worldAt(t, db, -1), worlds[version])
			}
		})
	}
}

func wantPast(t *testing.T, db *hostd.DB, version int64, want world) {
	wantWorld(t, fmt.Sprint("the past equals the log replayed to ", version), worldAt(t, db, version), want)
	past, single, matching := rows(db, "c").At(version), world{}, int64(0)
	for _, key := range []string{"a", "b", "c"} {
		if row, err := past.Get(t.Context(), key); !errors.Is(err, hostd.ErrNotFound) {
			check(t, err)
			single.set(t, "c/"+key, row.Value, row.Meta)
		}
		if !reflect.DeepEqual(single["c/"+key], want["c/"+key]) {
			t.Fatalf("at version %d, %s is %v, not %v", version, key, single["c/"+key], want["c/"+key])
		}
		if n, isNumber := want["c/"+key]["n"].(float64); isNumber && n > 1 {
			matching++
		}
	}
	wantJSON(t, must(past.Count(t.Context(), "n > 1"))(t), fmt.Sprint(matching))
}

// undoAndRedo reports whether the commit could be undone.
func undoAndRedo(c *crowd, db *hostd.DB, version int64) bool {
	t, op := c.t, hostd.Undo(version)
	mode := c.r.IntN(3)
	op.Force, op.Partial = mode == 1, mode == 2
	before := worldAt(t, db, -1)
	undo := c.commit(op)
	after := worldAt(t, db, -1)
	if undo == 0 {
		wantWorld(t, "a conflict writes nothing", after, before)
		return false
	}
	found, left := worldAt(t, db, version-1), worldAt(t, db, version)
	for _, name := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after))) {
		if op.Force && !reflect.DeepEqual(found[name], left[name]) && (found[name] == nil || left[name] == nil || before[name] == nil) {
			continue // force puts back or deletes the whole row
		}
		for _, field := range []string{"n", "m", "x", "y", "(meta)"} {
			same := func(a, b world) bool {
				x, inA := a[name][field]
				y, inB := b[name][field]
				return inA == inB && reflect.DeepEqual(x, y)
			}
			if same(found, left) && !same(before, after) {
				t.Fatalf("the undo of %d changed %s of %s, which that commit had not: from %v to %v", version, field, name, before[name], after[name])
			}
		}
	}
	redo := c.commit(hostd.Undo(undo))
	wantWorld(t, "undo and then redo restores the values", worldAt(t, db, -1), before)
	if c.r.IntN(2) == 0 {
		c.commit(hostd.Undo(redo))
		wantWorld(t, "and the undo of that is the first undo", worldAt(t, db, -1), after)
	}
	return true
}
