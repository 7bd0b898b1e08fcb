package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/hostd/hostd"
)

// witness is the log: the id of each version, and the version of each tag.
type witness struct {
	ids      []string
	versions map[int64]int64
}

func (r *round) check() error {
	ctx := context.Background()
	// A last write through each member shows that it still works, and that none of its earlier ones is still on its way.
	for slot := range r.slots {
		if last := r.slots[slot].Load().do(order{Key: "last", Write: true, Timeout: 20 * time.Second}); last == nil || last.Err != nil {
			return fmt.Errorf("after the faults, a %s member cannot write: %+v", modes[slot], last)
		}
	}
	head, err := r.observer.Version(ctx)
	for slot := range r.slots {
		err = errors.Join(err, r.slots[slot].Load().awaitVersion(head))
	}
	for _, m := range r.all {
		select {
		case <-m.gone:
			if !m.killed.Load() {
				err = errors.Join(err, fmt.Errorf("pid %d ended by itself: %v", m.cmd.Process.Pid, m.cmd.ProcessState))
			}
		default:
			m.kill()
		}
	}
	log, logErr := r.readLog(ctx)
	if err = errors.Join(err, logErr); err != nil {
		return err
	}
	history := map[string][]porcupine.Operation{}
	for _, m := range r.all {
		if err := errors.Join(log.checkWatch(m), r.checkEvents(m, log, history)); err != nil {
			return fmt.Errorf("pid %d: %w", m.cmd.Process.Pid, err)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(history)) {
		if result := porcupine.CheckOperationsTimeout(registerModel, history[key], 2*time.Minute); result != porcupine.Ok {
			return fmt.Errorf("whether key %s is linearizable: %s", key, result)
		}
	}
	findings, err := hostd.Diagnose(ctx, r.path)
	for _, f := range findings {
		if !f.OK {
			err = errors.Join(err, fmt.Errorf("%s: %s", f.Check, f.Detail))
		}
	}
	r.tally["commits"] += len(log.ids)
	return err
}

func (r *round) readLog(ctx context.Context) (witness, error) {
	log := witness{versions: map[int64]int64{}}
	for commit, err := range r.observer.Changes(ctx, 0) {
		if err != nil || commit.Reset {
			return log, errors.Join(errors.New("the log cannot be read whole"), err)
		}
		var written register
		if err := json.Unmarshal(commit.Changes[0].Value, &written); err != nil {
			return log, err
		}
		if first, twice := log.versions[written.Tag]; twice {
			return log, fmt.Errorf("write %d was applied twice, as versions %d and %d", written.Tag, first, commit.Version)
		}
		log.ids, log.versions[written.Tag] = append(log.ids, commit.ID), commit.Version
	}
	return log, nil
}

func (log witness) checkWatch(m *member) error {
	for i, heard := range m.watched {
		if heard.Err != nil || heard.Version != int64(i+1) || i >= len(log.ids) || heard.ID != log.ids[i] {
			return fmt.Errorf("its watch gave %+v in place of version %d", heard, i+1)
		}
	}
	return nil
}

// checkEvents compares each answer with the log, and adds to the history the
// operations that had an effect or saw one.
func (r *round) checkEvents(m *member, log witness, history map[string][]porcupine.Operation) error {
	var previous int64
	for _, e := range m.events {
		version, applied := log.versions[e.Tag]
		s := step{order: e.order, version: version}
		op := porcupine.Operation{Call: int64(e.start.Sub(epoch)), Return: int64(e.end.Sub(epoch))}
		counts, outcome := true, "acknowledged"
		switch answer := e.report; {
		case answer == nil || answer.Err != nil && errors.Is(answer.Err, hostd.ErrUnknownOutcome):
			counts, outcome, op.Return = applied, "outcome unknown, or its member killed", math.MaxInt64
		case answer.Err == nil && !e.Write:
			s.version, s.read, outcome = answer.Version, answer.Read, "read"
		case answer.Err == nil && answer.Version != version:
			return fmt.Errorf("write %d was acknowledged as version %d, and the log has %d", e.Tag, answer.Version, version)
		case answer.Err == nil:
		case applied:
			return fmt.Errorf("write %d is version %d, and yet failed: %w", e.Tag, version, answer.Err)
		case errors.Is(answer.Err, hostd.ErrVersion):
			outcome = "rejected"
		case errors.Is(answer.Err, hostd.ErrTimeout):
			counts, outcome = false, "timed out"
		default:
			return fmt.Errorf("operation %d failed: %w", e.Tag, answer.Err)
		}
		if e.report != nil && e.report.Err != nil && outcome != "rejected" && e.Timeout > 10*time.Second {
			return fmt.Errorf("operation %d had ample time, and failed: %w", e.Tag, e.report.Err)
		}
		if applied && version < previous {
			return fmt.Errorf("write %d is version %d, before an earlier write's %d", e.Tag, version, previous)
		}
		previous = max(previous, version)
		if r.tally["operations: "+outcome]++; counts {
			op.Input = s
			history[e.Key] = append(history[e.Key], op)
		}
	}
	return nil
}

var epoch = time.Now()

// step is an operation with its result. A write with no version was rejected.
type step struct {
	order
	version, read int64
}

type registerState struct{ tag, version int64 }

var registerModel = porcupine.Model{
	Init: func() any { return registerState{} },
	Step: func(before, input, _ any) (bool, any) {
		state, s := before.(registerState), input.(step)
		guardMet := s.IfVersion == nil || *s.IfVersion == state.version
		switch {
		case !s.Write:
			return state == registerState{s.read, s.version}, state
		case s.version == 0:
			return !guardMet, state
		}
		return guardMet && s.version > state.version, registerState{s.Tag, s.version}
	},
}
