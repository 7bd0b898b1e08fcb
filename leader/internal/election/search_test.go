package election

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"
)

var (
	candidate = Rules{MayStand: true, MayWrite: true}
	oneShot   = Rules{MayWrite: true}
	reader    = Rules{}
)

// play runs a scenario. Each line has the step that the search must ask for
// and, after an arrow, what comes of it.
func play(t *testing.T, s *Search, scenario string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(scenario)) {
		want, result, _ := strings.Cut(line, "->")
		if got := describe(s.Next()); got != strings.TrimSpace(want) {
			t.Fatalf("at %q the search asks to: %s", strings.TrimSpace(line), got)
		}
		event, detail, _ := strings.Cut(strings.TrimSpace(result), ": ")
		term, _ := strconv.ParseInt(detail, 10, 64)
		map[string]func(){
			"":               func() {},
			"held":           func() { s.TermRead(Stored{Term: term}) },
			"vacant":         func() { s.TermRead(Stored{Term: term, Vacant: true}) },
			"nobody listens": s.NobodyListens,
			"hung up":        s.HungUp,
			"stopped":        func() { s.Silent(s.Next().Term, Stopped) },
			"slow":           func() { s.Silent(s.Next().Term, Slow) },
			"contested":      s.Contested,
			"lost":           s.Retry,
			"raised":         s.Retry,
			"failed":         func() { s.Failed(errors.New(detail)) },
			"not raised":     func() { s.NotEnded(errors.New(detail)) },
			"file gone":      s.FileGone,
			"done":           s.CallsFailed,
		}[event]()
	}
}

func describe(step Step) string {
	text := string(step.Action)
	if step.Pause > 0 {
		text = fmt.Sprintf("after %v, %s", step.Pause, text)
	}
	if step.Term != 0 {
		text += fmt.Sprint(" ", step.Term)
	}
	if step.Strike {
		text += " with a strike"
	}
	if step.Leaderless {
		text += " like everyone"
	}
	if step.Why != nil && step.Action != EndTerm {
		text += ", as " + step.Why.Error()
	}
	return text
}

func TestTheFirstMemberStandsForTheFirstTerm(t *testing.T) {
	play(t, NewSearch(candidate), `
		read the term -> vacant: 0
		dial 1        -> nobody listens
		stand for 1`)
}

func TestAfterALeaderDiesTheNextTermIsDialledBeforeAnyoneStandsForIt(t *testing.T) {
	play(t, NewSearch(candidate), `
		read the term -> held: 4
		dial 4        -> nobody listens
		read the term -> held: 4
		dial 5        -> nobody listens
		stand for 5`)
}

func TestTheLoserOfAnElectionFollowsTheWinner(t *testing.T) {
	play(t, NewSearch(candidate), `
		read the term               -> vacant: 4
		dial 5                      -> nobody listens
		stand for 5                 -> contested
		after 100µs, read the term  -> vacant: 4
		dial 5                      -> nobody listens
		stand for 5                 -> lost
		read the term               -> held: 7
		dial 7`)
}

func TestACandidateThatFreezesBeforeItBindsIsSkipped(t *testing.T) {
	s := NewSearch(candidate)
	var waited time.Duration
	for s.TermRead(Stored{Vacant: true}); s.Next().Term == 1; s.TermRead(Stored{Vacant: true}) {
		s.NobodyListens()
		s.Contested()
		waited += s.Next().Pause
	}
	if waited < 500*time.Millisecond || waited > 510*time.Millisecond {
		t.Errorf("it was given %v", waited)
	}
	play(t, s, `
		dial 2 -> nobody listens
		stand for 2`)
}

func TestAListenerThatKeepsHangingUpCountsAsDead(t *testing.T) {
	play(t, NewSearch(candidate), strings.Repeat(`
		read the term -> held: 4
		dial 4        -> hung up`, 4)+`
		read the term -> held: 4
		dial 5`)
}

func TestOnlyALeaderThatWasMerelySlowEarnsAStrike(t *testing.T) {
	for verdict, stand := range map[string]string{"stopped": "stand for 5", "slow": "stand for 5 with a strike"} {
		play(t, NewSearch(candidate), `
			read the term -> held: 4
			dial 4        -> `+verdict+`
			read the term -> held: 4
			dial 5        -> nobody listens
			`+stand)
	}
}

func TestAFollowerDoesNotDialTheLeaderThatItHasJustFoundSilent(t *testing.T) {
	s := NewSearch(candidate)
	s.Silent(4, Stopped)
	play(t, s, `
		read the term -> held: 4
		dial 5`)
}

func TestAMemberThatDoesNotStandGoesDirectWhenNobodyLeads(t *testing.T) {
	play(t, NewSearch(oneShot), `
		read the term -> held: 4
		dial 4        -> nobody listens
		read the term -> held: 4
		dial 5        -> nobody listens
		go direct like everyone, as there is no leader`)
}

func TestAMemberWithoutSocketsGoesDirectAndLeavesTheLeaderAlone(t *testing.T) {
	play(t, NewSearch(candidate), `
		read the term -> held: 4
		dial 4        -> failed: sockets are forbidden
		go direct, as sockets are forbidden`)
}

const pastAStoppedLeader = `
	read the term -> held: 4
	dial 4        -> stopped
	read the term -> held: 4
	dial 5        -> nobody listens`

func TestAOneShotEndsTheTermOfASilentLeaderSoThatTheNextNeedNotWait(t *testing.T) {
	play(t, NewSearch(oneShot), pastAStoppedLeader+`
		raise to 5    -> raised
		read the term -> vacant: 5
		dial 6        -> nobody listens
		go direct like everyone, as there is no leader`)
}

func TestWhereASilentLeadersTermStandsItMayStillCommit(t *testing.T) {
	play(t, NewSearch(reader), pastAStoppedLeader+`
		go direct, as there is no leader`)
	play(t, NewSearch(oneShot), pastAStoppedLeader+`
		raise to 5 -> not raised: the lock is stuck
		go direct, as there is no leader`)
}

func TestNoDirectCommitOvertakesARequestThatTheOldLeaderMayStillHave(t *testing.T) {
	rules := candidate
	rules.Unsettled = 4
	play(t, NewSearch(rules), `
		read the term                    -> held: 4
		dial 4                           -> failed: out of descriptors
		raise to 5                       -> not raised: the lock is stuck
		fail calls, as the lock is stuck -> done
		after 50ms, read the term        -> held: 4
		dial 4                           -> failed: out of descriptors
		raise to 5                       -> raised
		read the term                    -> vacant: 5
		dial 6                           -> failed: out of descriptors
		go direct, as out of descriptors`)
}

func TestADeletedFileHasNoTermToEnd(t *testing.T) {
	play(t, NewSearch(Rules{MayWrite: true, Unsettled: 4}), `
		read the term -> vacant: 0
		dial 1        -> failed: the file was deleted
		raise to 1    -> file gone
		go direct, as the file was deleted`)
}
