package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hostd/hostd/internal/dev/torture/orders"
)

// checkLocks wants no two holds of a lock to overlap, unless both are shared or
// one knew that its file had been deleted.
func checkLocks(members []*member) error {
	var holds []*event
	for _, m := range members {
		for _, e := range m.events {
			if e.Kind == orders.Lock && e.acknowledged() && !e.report.Hold.Lost {
				holds = append(holds, e)
			}
		}
	}
	slices.SortFunc(holds, func(a, b *event) int { return cmp.Compare(a.report.Hold.From, b.report.Hold.From) })
	for i, first := range holds {
		for _, second := range holds[i+1:] {
			if second.report.Hold.From >= first.report.Hold.To {
				break
			}
			if first.Key == second.Key && (!first.Shared || !second.Shared) {
				return fmt.Errorf("operations %d and %d held lock %s at once: %+v and %+v", first.Tag, second.Tag, first.Key, *first.report.Hold, *second.report.Hold)
			}
		}
	}
	return nil
}
