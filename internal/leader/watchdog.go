package leader

import (
	"time"

	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/ipcbus"
)

// watchdog times the leader's silence while a follower waits for it. An idle
// follower sends nothing: whoever needs the leader first deposes it.
type watchdog struct {
	member   *Member
	route    *route
	ticker   *time.Ticker // nil at rest
	progress uint64
	quiet    silence
}

func (w *watchdog) wake() {
	if w.ticker == nil && w.route.peer != nil {
		w.ticker = time.NewTicker(silenceTick)
		w.progress, w.quiet = w.route.peer.Progress(), silence{strikes: w.route.strikes}
	}
}

func (w *watchdog) rest() {
	if w.ticker != nil {
		w.ticker.Stop()
		w.ticker = nil
	}
}

func (w *watchdog) ticks() <-chan time.Time {
	if w.ticker == nil {
		return nil
	}
	return w.ticker.C
}

// tick returns keepWaiting, or why the leader should be deposed.
func (w *watchdog) tick() verdict {
	m, peer := w.member, w.route.peer
	m.mu.Lock()
	waiting := m.queue.out > 0 && m.queue.way.hub || m.awaited > 0
	w.route.watched = waiting
	m.mu.Unlock()
	if !waiting {
		w.rest()
		return keepWaiting
	}
	if progress := peer.Progress(); progress != w.progress {
		w.progress, w.quiet.lasted = progress, 0
		return keepWaiting
	}
	judged := w.quiet.tick(func() bool { return system.Describe(peer.Hub().PID).Stopped })
	if judged == pingNow {
		// The hub passes this back from the connection's own goroutine, however busy its writer is.
		_ = peer.Send(ipcbus.Message{Topic: topicPing, To: m.ID})
		return keepWaiting
	}
	return judged
}
