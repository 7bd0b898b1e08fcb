package writer

import (
	"testing"
	"time"
)

func TestABatchIsGatheredOnlyWhenFlushesAreSlow(t *testing.T) {
	const fast, slow = 200 * time.Microsecond, 4 * time.Millisecond
	for name, c := range map[string]struct {
		pace      pace
		gather    time.Duration
		fullBatch int
	}{
		"no flush seen, or none made":     {pace{}, 0, 48},
		"a fast disk":                     {pace{fast, fast}, 0, 48},
		"slow, with no overlap tried yet": {pace{slow, 0}, slow / 2, 2},
		"slow, and flushes overlap":       {pace{slow, slow}, slow / 2, 2},
		"slow, and flushes take turns":    {pace{slow, 2 * slow}, slow / 2, 8},
	} {
		if gather, full := c.pace.gatherTime(), c.pace.fullBatch(); gather != c.gather || full != c.fullBatch {
			t.Errorf("%s: gathers for %v, and is full at %d", name, gather, full)
		}
	}
}
