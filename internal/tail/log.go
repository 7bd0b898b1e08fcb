// Package tail follows the commit log for one member.
//
// The log in the file is the truth. Announcements on the bus, the marker file
// and a poll only say that it has grown, so any of them may be lost: a reader
// that is behind reads the file, and one that the log no longer reaches gets a
// reset. No reader can hold up a writer.
package tail

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/rundir"
	"github.com/hostd/hostd/internal/wait"
)

// Log is what a member has heard of the log's end. Its size does not depend on
// its readers, who each keep only a version. It is safe for concurrent use.
type Log struct {
	file      *adapter.File
	dir       *rundir.Dir
	logger    *slog.Logger
	subscribe func() (unsubscribe func())
	wake      wait.Signal // of Poll

	mu      sync.Mutex // guards the fields below
	version int64
	// recent are consecutive entries, kept only while there are readers, so that
	// one who keeps up never reads the file.
	recent  []protocol.Entry
	bytes   int
	readers int
	changed wait.Cond // of version and err
	err     error
}

// New returns the view of a file's log. Each reader calls subscribe, to have
// the leader announce its commits for as long as it reads.
func New(file *adapter.File, dir *rundir.Dir, logger *slog.Logger, subscribe func() (unsubscribe func())) *Log {
	return &Log{file: file, dir: dir, logger: logger, subscribe: subscribe, wake: wait.NewSignal()}
}

// Advance notes that the log reaches version, and ends in entries if any are given.
func (l *Log) Advance(version int64, entries []protocol.Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if version <= l.version {
		return
	}
	l.version = version
	if l.readers > 0 && len(entries) > 0 {
		if n := len(l.recent); n > 0 && l.recent[n-1].Version+1 != entries[0].Version {
			l.recent, l.bytes = nil, 0
		}
		l.recent = append(l.recent, entries...)
		for l.bytes += protocol.EntriesSize(entries); l.bytes > protocol.MaxAnnounced; l.recent = l.recent[1:] {
			l.bytes -= protocol.EntriesSize(l.recent[:1])
			l.recent[0] = protocol.Entry{}
		}
	}
	l.changed.Notify()
}

// End fails all readers, for good.
func (l *Log) End(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.err = err
		l.changed.Notify()
	}
}

func (l *Log) addReaders(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.readers += n; l.readers == 0 {
		l.recent, l.bytes = nil, 0
	}
}

// after returns the entries that follow a version if it has them. If it has
// none and the log has none either, it returns a channel to wait on.
func (l *Log) after(version int64) ([]protocol.Entry, <-chan struct{}, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil || l.version <= version {
		return nil, l.changed.Changed(), l.err
	}
	if len(l.recent) > 0 {
		if i := version + 1 - l.recent[0].Version; i >= 0 && i < int64(len(l.recent)) {
			return slices.Clone(l.recent[i:]), nil, nil
		}
	}
	return nil, nil, nil
}

// Read returns a page of the entries after a version, and the version that
// they lead to. With no entries, that is the log's end: any other than after
// means a reset.
func (l *Log) Read(ctx context.Context, after int64) (entries []protocol.Entry, version int64, err error) {
	err = l.file.Snapshot(ctx, func(c *adapter.Conn, head int64) (err error) {
		if entries, err = c.Entries(after); len(entries) > 0 && entries[0].Version == after+1 {
			version = entries[len(entries)-1].Version
		} else {
			entries, version = nil, head
		}
		return err
	})
	if err == nil {
		err = l.file.AwaitDurable(ctx, version)
	}
	return entries, version, err
}

// Grown returns a channel that is closed once the member next hears of a commit.
// It subscribes to nothing, so that may take until the next poll.
func (l *Log) Grown() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.changed.Changed()
}
