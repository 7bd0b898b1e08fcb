package replica

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hostd/hostd/internal/protocol"
)

// A scenario has a line for each event: "event -> next action, state". The
// machine starts at cursor 5 of upstream "u", and the hash at n is n.
const goLive = `
	connected    -> fetch connecting
	fetched 5    -> verify syncing
	verified 5   -> send live
	sent 0       -> idle live`

var scenarios = map[string]string{
	"a first sync loads a snapshot, replays what came meanwhile, and only then sends": `
		new
		connected      -> fetch connecting
		fetched 9      -> snapshot syncing
		written        -> snapshot syncing
		loaded 9       -> fetch syncing
		fetched 10 10  -> apply syncing
		applied 10     -> verify syncing
		verified 10    -> send live`,
	"a replay goes in pages": `
		connected      -> fetch connecting
		fetched 9 6 7  -> apply syncing
		applied 7      -> fetch syncing
		fetched 9 8 9  -> apply syncing
		applied 9      -> verify syncing`,
	"nothing more is sent until the last submit has come back in the log": goLive + `
		written        -> send live
		sent 7 more    -> fetch live
		fetched 7 6    -> apply syncing
		applied 6      -> fetch syncing
		fetched 7 7    -> apply syncing
		applied 7      -> send live`,
	"sending and fetching take turns": goLive + `
		woken          -> fetch live
		fetched 6 6    -> apply live
		written        -> apply live
		woken          -> apply live
		applied 6      -> send live
		sent 0 more    -> fetch live`,
	"a compacted log leads to a snapshot": `
		connected      -> fetch connecting
		fetched 9 8 9  -> snapshot resyncing`,
	"a transaction past the live bound is tried as a page, then as a snapshot": goLive + `
		woken          -> fetch live
		fetched 6      -> fetch syncing
		fetched 6      -> snapshot resyncing`,
	"a server restored to an earlier point leads to a snapshot": goLive + `
		woken          -> fetch live
		fetched 3      -> snapshot resyncing
		loaded 3       -> fetch resyncing
		fetched 3      -> verify resyncing
		verified 3     -> send live`,
	"a server that lost our last submit leads to a snapshot": goLive + `
		written        -> send live
		sent 6         -> fetch live
		fetched 5      -> snapshot resyncing`,
	"another history of the same length leads to a snapshot": `
		connected      -> fetch connecting
		forked 5       -> snapshot resyncing`,
	"a page that does not add up leads to a snapshot": `
		connected      -> fetch connecting
		fetched 6 6    -> apply syncing
		failed hash    -> snapshot resyncing`,
	"a wrong hash straight after a snapshot stops sync": `
		connected      -> fetch connecting
		fetched 5      -> verify syncing
		verified 4     -> snapshot resyncing
		loaded 5       -> fetch resyncing
		fetched 5      -> verify resyncing
		verified 4     -> stop failed`,
	"another upstream gets nothing": `
		connected      -> fetch connecting
		stranger 5     -> stop failed`,
	"an unknown schema stops sync": `
		failed unsupported -> stop unsupported`,
	"a login refused at the start stops sync": `
		failed access  -> stop failed`,
	"a login refused later is tried again, and rows are checked again": goLive + `
		failed access  -> rest reconnecting
		woken          -> rest reconnecting
		written        -> rest reconnecting
		rested         -> connect reconnecting
		connected      -> fetch reconnecting
		fetched 5      -> verify syncing`,
	"losing write permission pauses sending until it is back": goLive + `
		written          -> send live
		failed read_only -> idle live
		written          -> idle live
		woken            -> fetch live
		fetched 5        -> send live`,
	"sync now is answered after a fresh head, a check and a drained outbox": goLive + `
		asked 1        -> fetch live
		fetched 5      -> verify live
		verified 5     -> send live
		sent 6         -> fetch live
		answered 0
		fetched 6 6    -> apply live
		applied 6      -> idle live
		answered 1`,
	"sync now cuts a backoff short": `
		failed lost    -> rest reconnecting
		asked 1        -> connect reconnecting`,
}

func at(seq int64) protocol.Position { return protocol.Position{Seq: seq, Hash: seq} }

func play(t *testing.T, m *Machine, words []string) {
	var numbers []int64
	for _, word := range words[1:] {
		n, _ := strconv.ParseInt(word, 10, 64)
		numbers = append(numbers, n)
	}
	var page protocol.Page
	if len(numbers) > 0 {
		page.Head = protocol.Head{Position: at(numbers[0]), Identity: "u", Writable: true}
		for _, seq := range numbers[1:] {
			page.Transactions = append(page.Transactions, protocol.Logged{Position: at(seq)})
		}
	}
	map[string]func(){
		"new":       func() { *m = *NewMachine("", at(0), Limits{}) },
		"connected": m.Connected,
		"woken":     m.Woken,
		"written":   m.Written,
		"rested":    m.Rested,
		"fetched":   func() { m.Fetched(page) },
		"forked":    func() { page.Head.Hash++; m.Fetched(page) },
		"stranger":  func() { page.Head.Identity = "other"; m.Fetched(page) },
		"loaded":    func() { m.Loaded(page.Head) },
		"applied":   func() { m.Applied(at(numbers[0])) },
		"verified":  func() { m.Verified(numbers[0]) },
		"sent":      func() { m.Sent(numbers[0], len(numbers) > 1) },
		"asked":     func() { m.Asked(numbers[0]) },
		"failed":    func() { m.Failed(protocol.Coded(protocol.Failed, words[1], "failed")) },
		"answered": func() {
			if got := m.Progress().Answered; got != numbers[0] {
				t.Fatalf("answered %d, want %d", got, numbers[0])
			}
		},
	}[words[0]]()
}

func TestScenarios(t *testing.T) {
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) {
			m := NewMachine("u", at(5), Limits{})
			for line := range strings.Lines(strings.TrimSpace(scenario)) {
				event, want, checked := strings.Cut(strings.TrimSpace(line), "-> ")
				play(t, m, strings.Fields(event))
				if got := fmt.Sprint(m.Next(), " ", m.Progress().State); checked && got != want {
					t.Fatalf("after %s: got %s, want %s", event, got, want)
				}
			}
		})
	}
}

func TestBackoffGrowsFrom250msTo5sWithJitterAndStartsAgainOnceInStep(t *testing.T) {
	m := NewMachine("u", at(5), Limits{})
	var last time.Duration
	for range 100 {
		m.Failed(errors.New("lost"))
		low, high := m.Backoff(0), m.Backoff(0.999)
		if low < max(last, 250*time.Millisecond) || high <= low || high > 5*time.Second {
			t.Fatalf("waits %v to %v after %v", low, high, last)
		}
		last = low
		m.Rested()
	}
	if high := m.Backoff(0.999); high < 4900*time.Millisecond {
		t.Fatalf("never waits more than %v", high)
	}
	for line := range strings.Lines(strings.TrimSpace(goLive)) {
		event, _, _ := strings.Cut(line, "->")
		play(t, m, strings.Fields(event))
	}
	if m.Failed(errors.New("lost")); m.Backoff(0) != 250*time.Millisecond {
		t.Fatalf("waits %v after a good connection", m.Backoff(0))
	}
}
