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
