package leader

import (
	"context"
	"time"

	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/internal/wait"
	"github.com/hostd/hostd/ipcbus"
	"github.com/hostd/hostd/leader/internal/election"
)

// watchdog times the leader's silence while a follower waits for it. An idle
// follower sends nothing: whoever needs the leader first deposes it.
type watchdog struct {
	route    *Route
	ticker   *time.Ticker // nil at rest
	progress uint64
	silence  election.Silence
}

// timeSilence wakes the route's watchdog. It is called with the router's mutex held.
func (rt *Route) timeSilence() {
	if !rt.timed && rt.peer != nil {
		rt.timed = true
		rt.router.awaitingLeader.Notify()
	}
}

func (w *watchdog) wake() {
	if w.ticker == nil && w.route.peer != nil {
		w.ticker = time.NewTicker(election.Tick)
		w.progress, w.silence = w.route.peer.Progress(), election.NewSilence(w.route.strikes)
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

// tick counts one more tick of silence, unless the leader was heard or nobody waits for it.
func (w *watchdog) tick() election.Verdict {
	r, peer := w.route.router, w.route.peer
	r.mu.Lock()
	waiting := r.queue.OutAtHub() > 0 || r.questions > 0
	w.route.timed = waiting
	r.mu.Unlock()
	if !waiting {
		w.rest()
		return election.Wait
	}
	if progress := peer.Progress(); progress != w.progress {
		w.progress, w.silence = progress, election.NewSilence(w.route.strikes)
		return election.Wait
	}
	verdict := w.silence.Tick(func() bool { return system.Describe(peer.Hub().PID).Stopped })
	if verdict == election.Ping {
		// The hub passes this back from the connection's own goroutine, however busy its writer is.
		_ = peer.Send(ipcbus.Message{Topic: topicPing, To: r.config.ID})
	}
	return verdict
}

// judgeHandshake times the silence of a hub that is being dialled, until ctx
// ends or its holder is to be deposed. The handshake is its own ping.
func judgeHandshake(ctx context.Context, pid, strikes int) election.Verdict {
	silence := election.NewSilence(strikes)
	for wait.Sleep(ctx, election.Tick) {
		if verdict := silence.Tick(func() bool { return system.Describe(pid).Stopped }); verdict.Deposes() {
			return verdict
		}
	}
	return election.Wait
}
