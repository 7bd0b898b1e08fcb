package main

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
)

// violation is a promise that a disk broke, as opposed to trouble in running the check.
type violation struct {
	error
	// dir has the image as the cut left it.
	dir string
}

func (v violation) Error() string { return fmt.Sprintf("%v\nthe image is kept in %s", v.error, v.dir) }

// cutAndCheck cuts the power after some of the events, and stops at the first violation.
func cutAndCheck(events []event, seed uint64, cuts int, total tally) error {
	random := rand.New(rand.NewPCG(seed, 0))
	moments, d := chooseMoments(random, events, cuts), newDisk()
	var promises []promise
	for i, e := range events {
		if d.apply(e); e.kind == acknowledged {
			promises = append(promises, e.promise)
		}
		for range moments[i] {
			harm := damages[random.IntN(len(damages))]
			left := d.image(func(pending []event) []event { return harm.survivors(random, pending) })
			if err := checkImage(left, promises, modes[random.IntN(len(modes))]); err != nil {
				return fmt.Errorf("cut after event %d of %d (%s), unflushed changes %s: %w", i+1, len(events), e.class(), harm, err)
			}
			total["cuts: unflushed changes "+string(harm)]++
			total["acknowledgements checked"] += len(promises)
		}
	}
	return nil
}

// chooseMoments says how often to cut after each event. It chooses a class first,
// or nearly all cuts would follow a write to the WAL.
func chooseMoments(random *rand.Rand, events []event, cuts int) map[int]int {
	byClass := map[string][]int{}
	for i, e := range events {
		if e.part != shmPart {
			byClass[e.class()] = append(byClass[e.class()], i)
		}
	}
	classes, moments := slices.Sorted(maps.Keys(byClass)), map[int]int{}
	random.Shuffle(len(classes), func(i, j int) { classes[i], classes[j] = classes[j], classes[i] })
	for n := range cuts {
		alike := byClass[classes[n%len(classes)]]
		moments[alike[random.IntN(len(alike))]]++
	}
	return moments
}

func checkImage(left image, promises []promise, opener mode) error {
	dir, err := left.save()
	if err != nil {
		return err
	}
	broken := checkDirectory(dir, promises, opener)
	if err := os.RemoveAll(dir); err != nil || broken == nil {
		return errors.Join(broken, err)
	}
	if dir, err = left.save(); err != nil { // anew, as the check has recovered the first
		return errors.Join(broken, err)
	}
	return violation{broken, dir}
}
