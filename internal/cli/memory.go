package cli

import (
	"os"
	"runtime/debug"

	"github.com/hostd/hostd/internal/system"
)

// init tells the garbage collector of a limit on the process's data. It would let
// the heap grow to twice what is in use, and a process that meets the limit dies.
// The rest is left for SQLite, for stacks, and for gaps in the heap.
func init() {
	if limit, ok := system.DataLimit(); ok && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit * 2 / 5)
	}
}

// collectSeldom is for a command that makes much garbage and keeps little. Its heap
// is so small that the collector would run all the time.
func collectSeldom() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(400)
	}
}
