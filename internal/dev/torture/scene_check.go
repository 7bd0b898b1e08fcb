package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/dev/torture/orders"
)

// check compares all that the members have said with what a fresh opener finds. They have all ended.
func (s *scene) check() error {
	for _, m := range s.old {
		if err := errors.Join(m.endedByItself(), s.checkRefusals(m)); err != nil {
			return err
		}
	}
	if s.home != nil {
		if err := s.checkHome(); err != nil {
			return err
		}
	}
	if s.vacates {
		return s.checkSuccessor()
	}
	return nil
}

func writes(e *event) bool { return e.Kind == orders.Write || e.Kind == orders.Transact && !e.RollBack }

// checkRefusals wants no write that began after the fault to succeed, and each failure to say why.
func (s *scene) checkRefusals(m *member) error {
	for _, e := range m.events {
		switch {
		case !writes(e) || e.uncertain():
		case e.acknowledged():
			if e.start.After(s.injected) && !s.links {
				return fmt.Errorf("%v acknowledged %s %d, which began after the fault", m, e.Kind, e.Tag)
			}
		case errors.Is(e.report.Err, hostd.ErrReplaced):
			s.tally["operations: refused after a fault of files"]++
		case errors.Is(e.report.Err, hostd.ErrVersion), errors.Is(e.report.Err, hostd.ErrTimeout) && e.Timeout < ample:
		default:
			return fmt.Errorf("%s %d of %v does not say what is gone: %w", e.Kind, e.Tag, m, e.report.Err)
		}
	}
	return nil
}

// checkHome wants the database to have each acknowledged write that could be saved, and no failed one.
func (s *scene) checkHome() error {
	home := s.home(s.places)
	w, err := s.openWitness(home)
	if err != nil {
		return err
	}
	saved := !s.fragile || len(s.living) > 0
	for _, m := range s.all {
		isOld := slices.Contains(s.old, m)
		promised := isOld && saved || !isOld && (m.path == home || s.links)
		for _, e := range m.events {
			switch {
			case !writes(e) || e.uncertain():
			case !e.acknowledged() && w.has(e.Tag):
				return fmt.Errorf("%s %d of %v was applied, and yet failed: %w", e.Kind, e.Tag, m, e.report.Err)
			case e.acknowledged() && promised && !w.has(e.Tag):
				return fmt.Errorf("%s %d of %v was acknowledged, and is not in %s", e.Kind, e.Tag, m, home)
			case e.acknowledged() && promised:
				s.tally["operations: found after a fault of files"]++
			}
		}
	}
	return nil
}

// checkSuccessor wants the database at the old path to have the writes made to it, and nothing of the old one's.
func (s *scene) checkSuccessor() error {
	w, err := s.openWitness(s.path)
	if err != nil {
		return err
	}
	for _, m := range s.all {
		its := m.path == s.path && !slices.Contains(s.old, m)
		for _, e := range m.events {
			if writes(e) && w.has(e.Tag) != its {
				return fmt.Errorf("%s %d of %v: made to the new database at %s: %t; found there: %t", e.Kind, e.Tag, m, s.path, its, !its)
			}
		}
	}
	return nil
}

func (s *scene) openWitness(path string) (*witness, error) {
	db, err := hostd.Open(context.Background(), path, hostd.OneShot(), hostd.MustExist())
	if err != nil {
		return nil, fmt.Errorf("a fresh opener: %w", err)
	}
	defer db.Close()
	if _, err := db.SQL().Exec(orders.Schema); err != nil { // a newcomer makes no tables
		return nil, err
	}
	w, err := readWitness(db)
	if err := errors.Join(err, checkSound(db.Path(), s.vacates && path == s.path)); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return w, nil
}
