package main

import (
	"testing"
	"time"

	"github.com/hostd/hostd/internal/dev/torture/orders"
)

// No build has locks that do not exclude, so the check is shown a history of such.
func TestOverlappingHoldsAreNoticed(t *testing.T) {
	hold := func(key string, shared, lost bool, from, to time.Duration) *event {
		return &event{Order: orders.Order{Kind: orders.Lock, Key: key, Shared: shared}, report: &orders.Report{Hold: &orders.Hold{From: from, To: to, Lost: lost}}}
	}
	for name, c := range map[string]struct {
		second  *event
		noticed bool
	}{
		"exclusive":    {hold("a", false, false, 3, 4), true},
		"shared":       {hold("a", true, false, 3, 4), false},
		"lost":         {hold("a", false, true, 3, 4), false},
		"another lock": {hold("b", false, false, 3, 4), false},
		"afterwards":   {hold("a", false, false, 5, 6), false},
	} {
		err := checkLocks([]*member{{events: []*event{c.second}}, {events: []*event{hold("a", true, false, 1, 5), hold("c", false, false, 2, 3)}}})
		if (err != nil) != c.noticed {
			t.Errorf("%s: %v", name, err)
		}
	}
}
