package demand_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/source/demand"
)

// The model is a list of leases: what should be loaded is what is on it. Around
// it stand a source that checks how it is called, and a network that repeats,
// reorders and loses messages.
type world struct {
	t    *testing.T
	rand *rand.Rand

	sets    map[string]*demand.Set
	leases  []*lease
	members int

	term    int64
	table   *demand.Table
	running bool
	// source has "loading", "loaded" or "unloading" for each id between Load and the end of Unload.
	source map[string]string
	loads  int
	// work is what the source and the timers have yet to finish; network what is yet to arrive.
	work, network []func()
	faulty        bool
}

type lease struct {
	member, id string
	taken      *demand.Lease
	heard      []demand.Answer
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, rand: rand.New(rand.NewPCG(seed, 0)), sets: map[string]*demand.Set{}}
	for range 3 {
		w.join()
	}
	w.newOwner()
	return w
}

func (w *world) join() {
	w.members++
	w.sets[fmt.Sprint("m", w.members)] = demand.NewSet()
}

func (w *world) names() []string { return slices.Sorted(maps.Keys(w.sets)) }
func (w *world) anyone() string  { return w.names()[w.rand.IntN(len(w.sets))] }

func (w *world) newOwner() {
	w.term++
	w.table, w.source, w.work, w.running = demand.NewTable(w.term), map[string]string{}, nil, true
	w.table.Start()
	for _, set := range w.sets {
		set.Hear(demand.Reply{Term: w.term, Resend: true})
	}
}

func (w *world) take(member, id string) *lease {
	l := &lease{member: member, id: id}
	l.taken, _ = w.sets[member].Take(demand.Want{ID: id, Kind: demand.Subset}, func(a demand.Answer) { l.heard = append(l.heard, a) })
	w.leases = append(w.leases, l)
	return l
}

func (w *world) release(l *lease) {
	w.sets[l.member].Release(l.taken)
	w.leases = slices.DeleteFunc(w.leases, func(other *lease) bool { return other == l })
}

func (w *world) send(member string, deliver func()) {
	if w.faulty && w.rand.IntN(10) == 0 {
		w.network = append(w.network, func() { // lost, and so the member reconnects
			if set := w.sets[member]; set != nil {
				set.Resend()
			}
		})
		return
	}
	w.network = append(w.network, deliver)
	if w.faulty && w.rand.IntN(10) == 0 {
		w.network = append(w.network, deliver)
	}
}

func (w *world) flush(member string) {
	if update, ok := w.sets[member].Flush(); ok {
		w.send(member, func() {
			if w.sets[member] != nil { // the bus announces an exit after the member's messages
				w.table.Apply(member, update)
			}
		})
	}
}

func (w *world) move(id, from, to string) {
	if w.source[id] != from {
		w.t.Fatalf("%s is %q, so it cannot become %q", id, w.source[id], to)
	}
	if w.source[id] = to; to == "" {
		delete(w.source, id)
	}
}

func (w *world) obey() {
	actions := w.table.Actions()
	slices.SortStableFunc(actions, func(a, b demand.Action) int { return slices.Compare([]byte(a.Want.ID), []byte(b.Want.ID)) })
	for _, action := range actions {
		switch id := action.Want.ID; action.Verb {
		case demand.Load:
			if w.loads++; !w.running {
				w.t.Fatalf("%s is loaded while the source is not ready", id)
			}
			w.move(id, "", "loading")
			w.work = append(w.work, func() {
				w.move(id, "loading", "loaded")
				var failure *protocol.Error
				if w.faulty && w.rand.IntN(3) == 0 {
					failure = &protocol.Error{Code: []string{protocol.CodeSource, protocol.CodeRetryable}[w.rand.IntN(2)]}
				}
				w.table.Loaded(id, failure)
			})
		case demand.Cancel:
			w.move(id, "loading", "loading")
		case demand.Unload:
			w.move(id, "loaded", "unloading")
			w.work = append(w.work, func() { w.move(id, "unloading", ""); w.table.Unloaded(id) })
		case demand.Delay:
			w.work = append(w.work, func() { w.table.Due(id, action.Ticket) })
		}
	}
	replies := w.table.Replies()
	for _, member := range slices.Sorted(maps.Keys(replies)) {
		for _, answer := range replies[member].Answers {
			if answer.Err == nil && w.source[answer.ID] != "loaded" {
				w.t.Fatalf("%s is called loaded while it is %q", answer.ID, w.source[answer.ID])
			}
		}
		w.send(member, func() {
			if set := w.sets[member]; set != nil {
				set.Hear(replies[member])
			}
		})
	}
}

func (w *world) runOne(queue *[]func()) {
	if len(*queue) > 0 {
		i := w.rand.IntN(len(*queue))
		next := (*queue)[i]
		*queue = slices.Delete(*queue, i, i+1)
		next()
		w.obey()
	}
}

func (w *world) step() {
	switch n := w.rand.IntN(100); {
	case n < 15:
		w.take(w.anyone(), fmt.Sprint("s", w.rand.IntN(5)))
	case n < 28 && len(w.leases) > 0:
		w.release(w.leases[w.rand.IntN(len(w.leases))])
	case n < 48:
		w.flush(w.anyone())
	case n < 75:
		w.runOne(&w.network)
	case n < 77:
		w.table.Reload("")
	case n < 95:
		w.runOne(&w.work)
	case n < 96:
		gone := w.anyone()
		w.leases = slices.DeleteFunc(w.leases, func(l *lease) bool { return l.member == gone })
		delete(w.sets, gone)
		w.table.Drop(gone)
		w.join()
	case n < 97:
		w.newOwner()
	case w.running:
		w.running = false
		w.table.Stop()
	default:
		w.running = true
		w.table.Start()
	}
	w.obey()
}

func (w *world) settle() {
	for range 10_000 {
		for _, member := range w.names() {
			w.flush(member)
		}
		if len(w.work)+len(w.network) == 0 {
			return
		}
		w.runOne(&w.network)
		w.runOne(&w.work)
	}
	w.t.Fatal("the world does not come to rest")
}

func TestWhatIsLoadedComesToBeWhatIsLeased(t *testing.T) {
	for seed := range uint64(500) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorld(t, seed)
			w.faulty = true
			for range 300 {
				w.step()
			}
			w.faulty, w.running = false, true
			w.table.Start()
			w.obey()
			w.settle()
			for _, l := range slices.Clone(w.leases) {
				if len(l.heard) == 0 || (l.heard[len(l.heard)-1].Err == nil) != (w.source[l.id] == "loaded") {
					t.Fatalf("a lease on %s, which is %q, heard %v", l.id, w.source[l.id], l.heard)
				}
			}
			want := map[string]string{}
			for _, l := range slices.Clone(w.leases) {
				w.take(l.member, l.id) // which revives what has failed
				want[l.id] = "loaded"
			}
			if w.settle(); !maps.Equal(w.source, want) {
				t.Fatalf("the source has %v, want %v", w.source, want)
			}
			loads := w.loads
			for _, set := range w.sets {
				set.Resend()
			}
			if w.settle(); w.loads != loads {
				t.Fatal("sending the same demand again caused a load")
			}
			for len(w.leases) > 0 {
				w.release(w.leases[0])
			}
			w.settle()
			if _, wants := w.table.States(0); wants+len(w.source) > 0 {
				t.Fatalf("with no leases, the table has %d wants and the source %v", wants, w.source)
			}
		})
	}
}

func TestOneMoreLeaseTravelsAlone(t *testing.T) {
	w := newWorld(t, 1)
	for i := range 100 {
		w.take("m1", fmt.Sprint(i))
	}
	w.settle()
	w.take("m1", "more")
	if update, _ := w.sets["m1"].Flush(); update.Whole || len(update.Add) != 1 {
		t.Errorf("the update is %+v", update)
	}
}
