package rpc

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// trimWhenIdle gives the garbage of a burst of work back to the system once the
// burst is over, until ctx ends. The runtime would keep it for minutes, in each
// of a user's editors.
func trimWhenIdle(ctx context.Context) {
	const quiet, worthwhile = 256 << 10, 1 << 20
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var before, trimmed uint64
	for ticks := time.Tick(5 * time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		if now-before < quiet && now-trimmed > worthwhile {
			debug.FreeOSMemory()
			trimmed = now
		}
		before = now
	}
}
