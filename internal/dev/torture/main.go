// Command torture runs random reads, writes and compare-and-sets from real
// processes while it kills them, stops them and deletes their runtime files,
// and then checks the history. scripts/torture runs it.
package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"
)

func main() {
	if path := os.Getenv(workerVariable); path != "" {
		exitOn(work(path, os.Args[1]))
		return
	}
	seed := flag.Uint64("seed", 1, "the first round's seed; it fixes the choices, though not their timing")
	faults := flag.Int("faults", 100, "how many faults to inject in all")
	flag.Parse()

	started, total := time.Now(), tally{}
	for left := *faults; left > 0; left, *seed = left-faultsPerRound, *seed+1 {
		if err := runRound(*seed, min(left, faultsPerRound), total); err != nil {
			exitOn(fmt.Errorf("seed %d: %w", *seed, err))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(total)) {
		fmt.Printf("%9d  %s\n", total[name], name)
	}
	fmt.Printf("ok: %d faults in %v; every history is linearizable, every watch matches the log, every file is sound\n",
		*faults, time.Since(started).Round(time.Second))
}

// tally counts what happened, by name.
type tally map[string]int

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "torture: FAILED:", err)
		os.Exit(1)
	}
}
