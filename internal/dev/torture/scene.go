package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/dev/torture/orders"
)

// company is who has the database open at a file fault.
type company string

const (
	withLeader  company = "with a leader"
	withWatcher company = "with only a watcher"
	afterKill   company = "after a killed leader"
)

// scene is a database's life around one fault of its files.
type scene struct {
	fileFault
	company company

	*group
	places places
	// old are the members from before the fault, and living those of them that saw it.
	old, living []*member
	injected    time.Time
}

func (s scene) String() string { return s.name + " " + string(s.company) }

// scenes goes through every fault in every company, in a seeded order.
func (r *round) scenes(n int) (scenes []scene) {
	companies := []company{withLeader, withWatcher, afterKill}
	for len(scenes) < n {
		for _, i := range r.random.Perm(len(fileFaults) * len(companies)) {
			scenes = append(scenes, scene{fileFault: fileFaults[i/len(companies)], company: companies[i%len(companies)]})
		}
	}
	return scenes[:n]
}

func (s scene) run(g *group) error {
	s.group, s.places = g, placesOf(g)
	if err := s.makeSpare(); err != nil {
		return err
	}
	stop, err := s.prepare()
	if err != nil {
		return err
	}
	g.tally["faults: "+s.name]++
	g.tally["faults of files, "+string(s.company)]++
	err, s.injected = s.inject(s.places), time.Now()
	if err == nil {
		err = s.welcomeNewcomers()
	}
	if err == nil && !s.links {
		err = s.awaitEnds()
	}
	if stop(); err != nil {
		return err
	}
	if g.killAll(); s.links {
		if err := os.Remove(s.places.aside); err != nil {
			return err
		}
	}
	return s.check()
}

// makeSpare makes another database or, which is harder to tell apart, an earlier copy of this one.
func (s *scene) makeSpare() error {
	if s.random.IntN(2) == 0 {
		return create(s.places.spare)
	}
	data, err := os.ReadFile(s.path)
	if err := errors.Join(err, os.WriteFile(s.places.spare, data, 0o644)); err != nil {
		return err
	}
	// The file moves on, or else its WAL would be as right for the copy.
	db, err := hostd.Open(context.Background(), s.path, hostd.OneShot())
	if err != nil {
		return err
	}
	_, err = db.Commit(context.Background(), []hostd.Op{hostd.SetMeta(orders.Registers, "copied", true)})
	return errors.Join(err, db.Close())
}

// prepare leaves acknowledged commits in the WAL, and the company in place. Until stop, a leader's is under load.
func (s *scene) prepare() (stop func(), err error) {
	writers, err := s.fill(orders.Standing, orders.Standing, orders.Direct, orders.OneShot)
	if err != nil {
		return nil, err
	}
	if s.company == withWatcher {
		watcher, err := s.spawn(s.path, orders.Watcher)
		if err != nil {
			return nil, err
		}
		s.living = []*member{watcher}
	}
	s.old = s.all
	for _, m := range s.old {
		first := orders.Order{Kind: orders.Write, Key: "first"}
		if m.mode == orders.Watcher {
			first.Kind = orders.Read
		}
		if _, err := m.must(first); err != nil {
			return nil, err
		}
	}
	stop = writers.load(s.random.Uint64(), []orders.Kind{orders.Write, orders.Write, orders.Transact})
	time.Sleep(time.Duration(s.random.IntN(60)) * time.Millisecond)
	if s.company == withLeader {
		s.living = s.old
		return stop, nil
	}
	for i := range writers {
		writers[i].Load().kill()
	}
	stop()
	return stop, nil
}

// welcomeNewcomers opens each path at once, while the old members may not have noticed yet, and writes.
func (s *scene) welcomeNewcomers() error {
	var paths []string
	if s.home != nil {
		paths = append(paths, s.home(s.places))
	}
	if s.vacates {
		paths = append(paths, s.path)
	}
	if s.links {
		paths = append(paths, s.places.aside)
	}
	for _, path := range paths {
		if _, err := s.spawn(path, orders.Newcomer); err != nil {
			return err
		}
	}
	for _, m := range s.newcomers() {
		_, err := m.must(orders.Order{Kind: orders.Write, Key: "new"})
		if refusal, ok := errors.AsType[*hostd.Error](err); s.links && ok && refusal.Kind == "failed" {
			s.tally["newcomers: refused a linked database"]++
		} else if err != nil {
			return fmt.Errorf("a newcomer at %s: %w", m.path, err)
		} else {
			s.tally["newcomers: wrote"]++
		}
	}
	return nil
}

func (s *scene) newcomers() []*member { return s.all[len(s.old):] }

// awaitEnds wants each member that saw the fault to end its watch, and to refuse a write.
func (s *scene) awaitEnds() error {
	for _, m := range s.living {
		if err := eventually(func() error {
			if heard := m.reports(orders.Heard); len(heard) == 0 || heard[len(heard)-1].Err == nil {
				return fmt.Errorf("%v has not ended", m)
			}
			return nil
		}); err != nil {
			return err
		}
		if heard := m.reports(orders.Heard); !errors.Is(heard[len(heard)-1].Err, hostd.ErrReplaced) {
			return fmt.Errorf("the watch of %v does not say what is gone: %w", m, heard[len(heard)-1].Err)
		}
		if m.mode != orders.Watcher {
			m.do(orders.Order{Kind: orders.Write, Key: "late", Timeout: ample}) // check judges the answer
		}
	}
	return nil
}
