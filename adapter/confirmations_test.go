package adapter

import (
	"testing"
	"time"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/rundir"
)

func TestAConfirmationThatWasLeftFreesOnlyItsOwnReceipts(t *testing.T) {
	s := newSender(t, Settings{LogCommits: 2})
	dir := rundir.Of(s.conn.file.Path())
	s.check(dir.Ensure())
	const early, late, never, busy = 1, 2, 3, 4
	dir.Confirm(rundir.Confirmation{Sender: early, Seq: 1, Version: s.send(early, 1, 0, time.Time{}).Version})
	pruned := s.send(late, 1, 0, time.Time{}).Version
	s.send(never, 1, 0, time.Time{})
	for seq := range int64(8) {
		if s.send(busy, seq+1, seq, time.Time{}); seq == 5 {
			dir.Confirm(rundir.Confirmation{Sender: late, Seq: 1, Version: pruned})
		}
	}
	for sender, want := range map[int64]bool{early: false, late: false, never: true} {
		if _, err := s.conn.Outcome(protocol.GeneratedID(sender, 1)); (err == nil) != want {
			t.Errorf("the receipt of sender %d gave %v", sender, err)
		}
	}
}
