// Command powerloss records what real hostd processes ask of the disk, cuts the
// power at seeded moments of that record, and checks each disk that is left.
// scripts/powerloss runs it, and docs/evidence.md has the method.
package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"
)

const cutsPerRecording = 50

func main() {
	actIfChild()
	seed := flag.Uint64("seed", 1, "the first recording's seed; it fixes the choices, though not their timing")
	cuts := flag.Int("cuts", 200, "how many times to cut the power in all")
	without := flag.String("without", "", "a flush to take out, so that the run must fail: commit, wal, database or directory")
	resend := flag.Bool("resend", true, "send a killed member's last commit again, with its id")
	flag.Parse()
	exitOn(omission(*without).validate())

	started, total := time.Now(), tally{}
	for left := *cuts; left > 0; left, *seed = left-cutsPerRecording, *seed+1 {
		p := plan{Seed: *seed, Sessions: 8, Steps: 20, Bulk: *seed%8 == 0, Resend: *resend, Watch: *seed%3 == 0}
		if err := run(p, min(left, cutsPerRecording), omission(*without), total); err != nil {
			exitOn(fmt.Errorf("seed %d: %w", *seed, err))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(total)) {
		fmt.Printf("%9d  %s\n", total[name], name)
	}
	fmt.Printf("ok: %d cuts in %v; every acknowledged commit is there and whole, every file is sound\n",
		*cuts, time.Since(started).Round(time.Second))
}

func run(p plan, cuts int, without omission, total tally) error {
	p.Normal = without == commitFlush
	events, err := record(p)
	if err != nil {
		return err
	}
	total.count(events)
	return cutAndCheck(without.apply(events), p.Seed, cuts, total)
}

// tally counts what happened, by name.
type tally map[string]int

func (t tally) count(events []event) {
	for _, e := range events {
		t["recorded: "+e.class()]++
	}
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "powerloss: FAILED:", err)
		os.Exit(1)
	}
}
