package main

import (
	"errors"
	"os"
	"slices"
	"testing"
)

func TestMain(m *testing.M) {
	actIfChild()
	os.Exit(m.Run())
}

// recording also sends the images that a test keeps to its temporary directory.
func recording(t *testing.T, p plan) []event {
	t.Helper()
	t.Setenv("TMPDIR", t.TempDir())
	events, err := record(p)
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	return events
}

func TestAcknowledgedCommitsSurvivePowerLoss(t *testing.T) {
	events, total := recording(t, plan{Seed: 1, Sessions: len(casts), Steps: 6}), tally{}
	if err := cutAndCheck(events, 1, 40, total); err != nil {
		t.Fatal(err)
	}
	if !slices.ContainsFunc(events, func(e event) bool { return e.kind == killed }) {
		t.Error("the recording has no kill")
	}
	total.count(events)
	for _, class := range []string{
		"acknowledgement of commit", "acknowledgement of transaction", "acknowledgement of backup",
		"flush of database", "flush of directory",
	} {
		if total["recorded: "+class] == 0 {
			t.Errorf("the recording has no %s", class)
		}
	}
}

func TestThePowerLossRunNoticesAMissingFlush(t *testing.T) {
	p := plan{Seed: 2, Sessions: 2, Steps: 6}
	full := recording(t, p)
	p.Normal = true
	for _, without := range omissions {
		events := without.apply(full)
		if without == commitFlush {
			events = recording(t, p)
		}
		err := cutAndCheck(events, 1, 200, tally{})
		if _, noticed := errors.AsType[violation](err); !noticed {
			t.Errorf("without the %s flush, the run gave %v", without, err)
		}
		t.Logf("without the %s flush: %v", without, err)
	}
}

func TestAResendIsAnsweredOnlyOnceItsCommitIsDurable(t *testing.T) {
	cutAfterKills(t, plan{Resend: true}, byResend)
}

func TestAWatcherGetsACommitOnlyOnceItIsDurable(t *testing.T) {
	cutAfterKills(t, plan{Watch: true}, byWatch)
}

// cutAfterKills drops all that is unflushed after five promises that each follow a kill.
// A commit whose writer was killed before its flush can be read, and is not durable yet.
// The member is alone and direct, since another's commit or a leader's new term would flush it.
func cutAfterKills(t *testing.T, p plan, by way) {
	p.Sessions, p.Steps, p.Cast = 4, 20, []mode{direct}
	for cuts := 0; cuts < 5; {
		p.Seed++
		d, afterKill := newDisk(), false
		var promises []promise
		for _, e := range recording(t, p) {
			d.apply(e)
			if afterKill = afterKill || e.kind == killed; e.kind != acknowledged {
				continue
			}
			if promises = append(promises, e.promise); afterKill && e.promise.Way == by {
				cuts++
				if err := checkImage(d.image(func([]event) []event { return nil }), promises, modes[0]); err != nil {
					t.Fatalf("seed %d: %v", p.Seed, err)
				}
			}
			afterKill = false
		}
	}
}

func TestAFileOpensWhereverThePowerFailedInItsCreation(t *testing.T) {
	events := recording(t, plan{Seed: 1, Sessions: 1, Steps: 6})
	firstFlush := slices.IndexFunc(events, func(e event) bool { return e.class() == "flush of wal" })
	if err := cutAndCheck(events[:firstFlush+1], 1, 120, tally{}); err != nil {
		t.Fatal(err)
	}
}
