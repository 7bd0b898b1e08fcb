package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hostd/hostd"
)

const (
	faultsPerRound   = 25
	clientsPerMember = 3
	keys             = 6
)

var modes = []string{"standing", "standing", "standing", "standing", "one-shot", "direct"}

// round is one database's life.
type round struct {
	path   string
	random *rand.Rand
	// slots has the living member of each mode, and all every one there has been.
	slots    []atomic.Pointer[member]
	all      []*member
	observer *hostd.DB
	thaws    sync.WaitGroup
	tally    tally
}

func runRound(seed uint64, faults int, total tally) (err error) {
	dir, err := os.MkdirTemp("", "hostd-torture-")
	if err != nil {
		return err
	}
	r := &round{path: filepath.Join(dir, "x.db"), random: rand.New(rand.NewPCG(seed, 0)), slots: make([]atomic.Pointer[member], len(modes)), tally: total}
	defer func() {
		if err == nil {
			err = os.RemoveAll(dir)
		} else {
			err = fmt.Errorf("%w\nthe database is kept in %s", err, dir)
		}
	}()
	// The log is the witness, so all of it is kept.
	r.observer, err = hostd.Open(context.Background(), r.path, hostd.OneShot(), hostd.WithSettings(hostd.Settings{LogCommits: 1 << 40, LogBytes: 1 << 40}))
	if err != nil {
		return err
	}
	defer r.observer.Close()
	defer func() {
		for _, m := range r.all {
			m.kill()
		}
	}()
	for slot := range modes {
		if err := r.respawn(slot); err != nil {
			return err
		}
	}
	if err := r.load(seed, faults); err != nil {
		return err
	}
	return r.check()
}

func (r *round) respawn(slot int) error {
	m, err := spawn(r.path, modes[slot])
	if err == nil {
		r.slots[slot].Store(m)
		r.all = append(r.all, m)
	}
	return err
}

func (r *round) load(seed uint64, faults int) (err error) {
	var over atomic.Bool
	var clients sync.WaitGroup
	for i := range clientsPerMember * len(modes) {
		clients.Go(func() { client(rand.New(rand.NewPCG(seed, uint64(i+1))), &r.slots[i%len(modes)], &over) })
	}
	for ; faults > 0 && err == nil; faults-- {
		time.Sleep(time.Duration(r.random.IntN(250)) * time.Millisecond)
		err = r.fault()
	}
	r.thaws.Wait()
	over.Store(true)
	clients.Wait()
	return err
}

func client(random *rand.Rand, slot *atomic.Pointer[member], over *atomic.Bool) {
	for !over.Load() {
		o := order{Key: fmt.Sprint(random.IntN(keys)), ChooseID: random.IntN(4) == 0, Timeout: 20 * time.Second}
		if random.IntN(10) == 0 {
			o.Timeout = time.Duration(1+random.IntN(300)) * time.Millisecond
		}
		m, kind := slot.Load(), random.IntN(3) // a read, a write, or a compare-and-set
		if o.Write = kind > 0; kind < 2 {
			m.do(o)
		} else if read := m.do(order{Key: o.Key, Timeout: o.Timeout}); read != nil {
			o.IfVersion = &read.Version
			m.do(o)
		}
		time.Sleep(time.Duration(random.IntN(16_000)) * time.Microsecond) // so that faults also find the leader idle
	}
}

func (r *round) fault() error {
	slot, victim := r.random.IntN(len(modes)), "a member"
	kind, atLeader, pause := r.random.IntN(10), r.random.IntN(3) > 0, time.Duration(r.random.IntN(1200))*time.Millisecond
	if leader, ok := r.leader(); ok && atLeader {
		slot, victim = leader, "the leader"
	}
	m := r.slots[slot].Load()
	switch {
	case kind < 5:
		r.tally["faults: killed "+victim]++
		m.kill()
		return r.respawn(slot)
	case kind < 7:
		r.tally["faults: stopped "+victim]++
		m.suspend()
		r.thaws.Go(func() {
			time.Sleep(pause)
			m.resume()
		})
		if pause > 700*time.Millisecond { // left alone, so that a leader is deposed and lives to thaw
			r.thaws.Wait()
		}
		return nil
	}
	r.tally["faults: deleted "+[]string{"the locks", "the socket", "the runtime directory"}[kind-7]]++
	paths, err := filepath.Glob(r.path + "-hostd" + []string{"/locks/*", "/hub-*", ""}[kind-7])
	for _, path := range paths {
		if removeErr := os.RemoveAll(path); !isNotEmpty(removeErr) { // members refill it
			err = errors.Join(err, removeErr)
		}
	}
	return err
}

// leader reads the stored term, since asking on the bus could depose its holder.
func (r *round) leader() (slot int, ok bool) {
	var pid int
	if r.observer.SQL().QueryRow(`SELECT pid FROM hostd_terms WHERE role = 'leader'`).Scan(&pid) != nil {
		return 0, false
	}
	for slot := range r.slots {
		if r.slots[slot].Load().cmd.Process.Pid == pid {
			return slot, true
		}
	}
	return 0, false
}
