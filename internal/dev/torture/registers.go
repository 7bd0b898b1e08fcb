package main

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/dev/torture/orders"
)

func checkLinearizable(members []*member, w *witness) error {
	history := map[string][]porcupine.Operation{}
	for _, m := range members {
		for _, e := range m.events {
			if op, counts := operationOf(e, w); counts {
				history[e.Key] = append(history[e.Key], op)
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(history)) {
		if result := porcupine.CheckOperationsTimeout(registerModel, history[key], 2*time.Minute); result != porcupine.Ok {
			return fmt.Errorf("whether key %s is linearizable: %s", key, result)
		}
	}
	return nil
}

var epoch = time.Now()

// operationOf also reports whether the event had an effect on a register, or saw one.
func operationOf(e *event, w *witness) (op porcupine.Operation, counts bool) {
	op = porcupine.Operation{Input: step{Order: e.Order, version: w.versions[e.Tag]}, Call: int64(e.start.Sub(epoch)), Return: int64(e.end.Sub(epoch))}
	switch {
	case e.Kind == orders.Read && e.acknowledged():
		op.Input = step{e.Order, e.report.Version, e.report.Read}
		return op, true
	case e.Kind != orders.Write:
		return op, false
	case e.uncertain():
		op.Return = math.MaxInt64
		return op, w.has(e.Tag)
	}
	return op, e.acknowledged() || errors.Is(e.report.Err, hostd.ErrVersion)
}

// step is an operation with its result. A write with no version was rejected.
type step struct {
	orders.Order
	version, read int64
}

type registerState struct{ tag, version int64 }

var registerModel = porcupine.Model{
	Init: func() any { return registerState{} },
	Step: func(before, input, _ any) (bool, any) {
		state, s := before.(registerState), input.(step)
		guardMet := s.IfVersion == nil || *s.IfVersion == state.version
		switch {
		case s.Kind == orders.Read:
			return state == registerState{s.read, s.version}, state
		case s.version == 0:
			return !guardMet, state
		}
		return guardMet && s.version > state.version, registerState{s.Tag, s.version}
	},
}
