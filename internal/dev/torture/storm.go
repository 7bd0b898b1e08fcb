package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/dev/torture/orders"
)

// storm is a database's life under faults of its processes and its runtime files.
type storm struct {
	*group
	slots    slots
	observer *hostd.DB
	thaws    sync.WaitGroup
}

// stormOrders has each kind as often as clients are to choose it.
var stormOrders = []orders.Kind{
	orders.Read, orders.Read, orders.Read, orders.Write, orders.Write, orders.Write, orders.Write, orders.Write, orders.Write,
	orders.Transact, orders.Transact, orders.Lock, orders.Lock, orders.Demand, orders.Look, orders.Enqueue, orders.Enqueue,
}

func runStorm(g *group, faults int) (err error) {
	s := &storm{group: g}
	if s.observer, err = hostd.Open(context.Background(), g.path, hostd.OneShot()); err != nil {
		return err
	}
	defer s.observer.Close()
	// TopQuery then goes through it, and the check of the file compares it with the rows.
	if _, err := hostd.NewCollection[orders.Register](s.observer, orders.Registers).AddIndex(context.Background(), hostd.Index{Fields: "odd, tag"}); err != nil {
		return err
	}
	if s.slots, err = g.fill(orders.Standing, orders.Standing, orders.Standing, orders.Standing, orders.OneShot, orders.Direct); err != nil {
		return err
	}
	stop := s.slots.load(g.seed, stormOrders)
	for ; faults > 0 && err == nil; faults-- {
		time.Sleep(time.Duration(g.random.IntN(250)) * time.Millisecond)
		err = s.fault()
	}
	s.thaws.Wait()
	if stop(); err == nil {
		err = s.settle()
	}
	if err != nil {
		return err
	}
	g.killAll()
	if err := s.finishQueue(); err != nil {
		return err
	}
	return s.check()
}

func (s *storm) fault() error {
	slot, victim := s.victim()
	kind, pause := s.random.IntN(10), time.Duration(s.random.IntN(1200))*time.Millisecond
	m := s.slots[slot].Load()
	switch {
	case kind < 5:
		s.tally["faults: killed "+victim]++
		m.kill()
		next, err := s.spawn(s.path, m.mode)
		if err == nil {
			s.slots[slot].Store(next)
		}
		return err
	case kind < 7:
		s.tally["faults: stopped "+victim]++
		m.suspend()
		s.thaws.Go(func() {
			time.Sleep(pause)
			m.resume()
		})
		if pause > 700*time.Millisecond { // left alone, so that a leader is deposed and lives to thaw
			s.thaws.Wait()
		}
		return nil
	}
	s.tally["faults: deleted "+[]string{"the locks", "the socket", "the runtime directory"}[kind-7]]++
	paths, err := filepath.Glob(s.path + "-hostd" + []string{"/locks/*", "/hub-*", ""}[kind-7])
	for _, path := range paths {
		if removeErr := os.RemoveAll(path); !isNotEmpty(removeErr) { // members refill it
			err = errors.Join(err, removeErr)
		}
	}
	return err
}

// victim mostly chooses the holder of a role. It reads the stored term, since
// asking on the bus could depose the leader.
func (s *storm) victim() (slot int, name string) {
	slot = s.random.IntN(len(s.slots))
	role := []string{"leader", "leader", "leader", "leader", "job", "source", "", ""}[s.random.IntN(8)]
	var pid int
	if role != "" && s.observer.SQL().QueryRow(`SELECT pid FROM hostd_terms WHERE role LIKE ?`, role+"%").Scan(&pid) == nil {
		for i := range s.slots {
			if s.slots[i].Load().cmd.Process.Pid == pid {
				return i, "the " + role
			}
		}
	}
	return slot, "any member"
}

// settle wants each living member to work still, and to catch up with the last commit.
func (s *storm) settle() error {
	if err := s.awaitQueue(); err != nil {
		return err
	}
	// The write also shows that none of the member's earlier ones is still on its way.
	for _, kind := range []orders.Kind{orders.Rest, orders.Write} {
		for i := range s.slots {
			if _, err := s.slots[i].Load().must(orders.Order{Kind: kind, Key: "last"}); err != nil {
				return fmt.Errorf("after the faults: %w", err)
			}
		}
	}
	want, err := s.query()
	for i := 0; i < len(s.slots) && err == nil; i++ {
		err = eventually(func() error { return caughtUp(s.slots[i].Load(), want) })
	}
	return err
}

// query asks afresh what the live queries follow.
func (s *storm) query() (view orders.View, err error) {
	page, err := hostd.NewCollection[orders.Register](s.observer, orders.Registers).Page(context.Background(), orders.TopQuery)
	if err != nil {
		return view, err
	}
	view.TopVersion = page.Version
	for _, row := range page.Rows {
		view.Top = append(view.Top, row.Value.Tag)
	}
	err = s.observer.SQL().QueryRow(`SELECT count(*) FROM ledger`).Scan(&view.Entries)
	return view, err
}

func caughtUp(m *member, want orders.View) error {
	if heard := int64(len(m.reports(orders.Heard))); heard < want.TopVersion {
		return fmt.Errorf("the watch of %v has had only %d commits of %d", m, heard, want.TopVersion)
	}
	r, err := m.must(orders.Order{Kind: orders.Look})
	if err == nil && (!slices.Equal(r.View.Top, want.Top) || r.View.Entries != want.Entries) {
		return fmt.Errorf("the live queries of %v are stuck at %+v, and the queries give %+v", m, *r.View, want)
	}
	return err
}
