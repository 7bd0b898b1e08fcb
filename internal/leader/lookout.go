package leader

import (
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/hostd/hostd/internal/system"
)

const (
	// slowPoll backs up every other way of hearing of a change.
	slowPoll = time.Second
	// fastPoll is for a member that listens, and has no other way.
	fastPoll = 50 * time.Millisecond
)

// lookout tells a member when to look at the database for what the bus does
// not carry: direct commits, and a term that ended while its leader was stopped.
// Only a member that listens to something takes one of the user's few inotify
// instances.
type lookout struct {
	member   *Member
	poll     *time.Ticker
	interval time.Duration

	watcher *fsnotify.Watcher
	dir     system.FileID // the directory that is watched
	tried   time.Time
}

func newLookout(m *Member) *lookout {
	return &lookout{member: m, poll: time.NewTicker(slowPoll), interval: slowPoll}
}

func (l *lookout) marks() <-chan fsnotify.Event {
	if l.watcher == nil {
		return nil
	}
	return l.watcher.Events
}

// adjust suits the watch and the poll to the route and to who listens.
func (l *lookout) adjust(r *route) {
	interval := slowPoll
	if l.member.topics.any() && l.member.File.Check() == nil {
		if watching := l.watch(); !watching || r.whyDirect != nil && !r.leaderless {
			interval = fastPoll
		}
	}
	if interval != l.interval {
		l.interval = interval
		l.poll.Reset(interval)
	}
}

// watch reports whether the runtime directory is watched, after trying to make it so.
func (l *lookout) watch() bool {
	dir := l.member.Dir
	if l.watcher != nil {
		select {
		case err := <-l.watcher.Errors: // the survey that follows makes up for lost events
			l.member.config.Logger.Debug("watching the runtime directory", "error", err)
		default:
		}
		if l.dir.At(dir.Path) && len(l.watcher.WatchList()) > 0 {
			return true
		}
		l.unwatch()
	} else if time.Since(l.tried) < slowPoll {
		return false
	}
	l.tried = time.Now()
	err := dir.Ensure()
	if err == nil {
		l.dir, err = system.Identify(dir.Path)
	}
	if err == nil {
		l.watcher, err = fsnotify.NewWatcher()
	}
	if err == nil {
		err = l.watcher.Add(dir.Path)
	}
	if err != nil {
		l.member.config.Logger.Debug("polling, as the runtime directory cannot be watched", "error", err)
		l.unwatch()
	}
	return err == nil
}

func (l *lookout) unwatch() {
	if l.watcher != nil {
		_ = l.watcher.Close()
		l.watcher = nil
	}
}

func (l *lookout) close() {
	l.poll.Stop()
	l.unwatch()
}
