package main

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hostd/hostd/internal/dev/torture/orders"
)

const (
	clientsPerMember = 3
	registers        = 6
	locks            = 2
)

// slots has the living member in each place.
type slots []atomic.Pointer[member]

// fill starts a member of each mode.
func (g *group) fill(modes ...orders.Mode) (slots, error) {
	s := make(slots, len(modes))
	for i, mode := range modes {
		m, err := g.spawn(g.path, mode)
		if err != nil {
			return nil, err
		}
		s[i].Store(m)
	}
	return s, nil
}

// load has clients give orders of these kinds until stop is called.
func (s slots) load(seed uint64, kinds []orders.Kind) (stop func()) {
	var over atomic.Bool
	var clients sync.WaitGroup
	for i := range clientsPerMember * len(s) {
		clients.Go(func() {
			for random := rand.New(rand.NewPCG(seed, uint64(i+1))); !over.Load(); {
				order(random, s[i%len(s)].Load(), kinds[random.IntN(len(kinds))])
				time.Sleep(time.Duration(random.IntN(30_000)) * time.Microsecond) // so that faults also find the leader idle
			}
		})
	}
	return func() {
		over.Store(true)
		clients.Wait()
	}
}

// order has a member do one operation, or the two of a compare-and-set.
func order(random *rand.Rand, m *member, kind orders.Kind) {
	o := orders.Order{Kind: kind, Key: fmt.Sprint(random.IntN(registers)), Timeout: ample}
	if random.IntN(10) == 0 {
		o.Timeout = time.Duration(1+random.IntN(300)) * time.Millisecond
	}
	switch kind {
	case orders.Write:
		if o.ChooseID = random.IntN(4) == 0; random.IntN(2) == 0 {
			read := m.do(orders.Order{Kind: orders.Read, Key: o.Key, Timeout: o.Timeout})
			if read == nil {
				return
			}
			o.IfVersion = &read.Version
		}
	case orders.Transact:
		o.RollBack = random.IntN(5) == 0
	case orders.Enqueue:
		if m.isRelease() {
			return
		}
		o.InTransaction = random.IntN(3) == 0
		o.RollBack = o.InTransaction && random.IntN(5) == 0
	case orders.Lock:
		o.Key, o.Shared = fmt.Sprint(random.IntN(locks)), random.IntN(3) == 0
	case orders.Demand:
		if m.mode != orders.Standing { // it needs the bus
			return
		}
	}
	m.do(o)
}
