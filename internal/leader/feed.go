package leader

import (
	"context"
	"slices"
	"sync"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/protocol"
)

// maxAnnounced bounds the entries in one announcement, and those a feed keeps.
// Watchers read any others from the log.
const maxAnnounced = 512 << 10

// feed is what a member has heard of the log's end. Its size does not depend
// on its watchers, who each keep only a version.
type feed struct {
	mu      sync.Mutex // guards the fields below
	version int64
	// recent are consecutive entries, kept only while someone watches.
	recent   []protocol.Entry
	bytes    int
	watchers int
	changed  chan struct{} // closed when version or err changes
	err      error
}

func (f *feed) init() { f.changed = make(chan struct{}) }

func entryBytes(entries []protocol.Entry) int {
	const overhead = 64
	size := 0
	for i := range entries {
		size += overhead + len(entries[i].Changes)
	}
	return size
}

// advance notes that the log reaches version, and ends in entries if any are given.
func (f *feed) advance(version int64, entries []protocol.Entry) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if version <= f.version {
		return
	}
	f.version = version
	if f.watchers == 0 {
		return
	}
	if len(entries) > 0 {
		if n := len(f.recent); n > 0 && f.recent[n-1].Version+1 != entries[0].Version {
			f.recent, f.bytes = nil, 0
		}
		f.recent = append(f.recent, entries...)
		for f.bytes += entryBytes(entries); f.bytes > maxAnnounced; f.recent = f.recent[1:] {
			f.bytes -= entryBytes(f.recent[:1])
			f.recent[0] = protocol.Entry{}
		}
	}
	f.signal()
}

func (f *feed) signal() {
	close(f.changed)
	f.changed = make(chan struct{})
}

func (f *feed) end(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err == nil {
		f.err = err
		f.signal()
	}
}

func (f *feed) addWatchers(n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.watchers += n; f.watchers == 0 {
		f.recent, f.bytes = nil, 0
	}
}

// after returns the entries that follow a version if it has them. If it has
// none and the log has none either, it returns a channel to wait on.
func (f *feed) after(version int64) ([]protocol.Entry, <-chan struct{}, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err != nil || f.version <= version {
		return nil, f.changed, f.err
	}
	if len(f.recent) > 0 {
		if i := version + 1 - f.recent[0].Version; i >= 0 && i < int64(len(f.recent)) {
			return slices.Clone(f.recent[i:]), nil, nil
		}
	}
	return nil, nil, nil
}

// Tail follows the log. It is for one goroutine at a time.
type Tail struct {
	member *Member
	// Version is the last version delivered.
	Version int64
	// Close must be called when the tail is no longer read.
	Close func()
}

// Tail returns a reader of the commits after a version.
func (m *Member) Tail(after int64) *Tail {
	m.feed.addWatchers(1)
	unsubscribe := m.Subscribe(topicCommits, nil)
	return &Tail{member: m, Version: after, Close: sync.OnceFunc(func() {
		unsubscribe()
		m.feed.addWatchers(-1)
	})}
}

// Next waits for the next entries. If the log no longer has them it returns
// none, and has moved Version to the log's end: that is a reset.
func (t *Tail) Next(ctx context.Context) ([]protocol.Entry, error) {
	for {
		if err := ctx.Err(); err != nil {
			return nil, protocol.AsError(err)
		}
		entries, changed, err := t.member.feed.after(t.Version)
		switch {
		case err != nil:
			return nil, err
		case entries != nil:
			t.Version = entries[len(entries)-1].Version
			return entries, nil
		case changed == nil:
			entries, version, err := t.member.ReadLog(ctx, t.Version)
			if err == nil {
				t.Version = version
			}
			return entries, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// ReadLog returns a page of the entries after a version, and the version that
// they lead to. With no entries, that is the log's end: any other than after
// means a reset.
func (m *Member) ReadLog(ctx context.Context, after int64) (entries []protocol.Entry, version int64, err error) {
	err = m.File.Snapshot(ctx, func(c *adapter.Conn, head int64) (err error) {
		if entries, err = c.Entries(after); len(entries) > 0 && entries[0].Version == after+1 {
			version = entries[len(entries)-1].Version
		} else {
			entries, version = nil, head
		}
		return err
	})
	return entries, version, err
}
