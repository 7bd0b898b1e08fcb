package protocol

import (
	"cmp"

	"github.com/hostd/hostd/internal/wire"
)

// MaxAnnounced bounds the EntriesSize of an announcement. Watchers read any
// other entries from the log.
const MaxAnnounced = 512 << 10

// EntriesSize is about how many bytes entries take, in memory or on the bus.
// One that came without its changes counts as too large to announce.
func EntriesSize(entries []Entry) int {
	const overhead = 64
	size := 0
	for i := range entries {
		size += overhead + cmp.Or(len(entries[i].Changes), MaxAnnounced)
	}
	return size
}

// Announcement tells watchers how far the log reaches, with its last entries
// if they are small.
type Announcement struct {
	Version int64   `msgpack:"version"`
	Entries []Entry `msgpack:"entries,omitempty"`
}

// AppendFast implements wire.FastCodec.
func (a *Announcement) AppendFast(w wire.Writer) (wire.Writer, bool) {
	w = w.Map(2).Int("version", a.Version).Key("entries").List(len(a.Entries))
	for _, e := range a.Entries {
		w = w.Map(3).Int("version", e.Version).Text("id", e.ID).Text("changes", e.Changes)
	}
	return w, true
}

// ReadFast implements wire.FastCodec.
func (a *Announcement) ReadFast(in *wire.Reader) {
	const smallestEntry = 39
	in.Map(2)
	a.Version = in.Int("version")
	if count := in.Key("entries").List(smallestEntry); count > 0 {
		a.Entries = make([]Entry, count)
	}
	for i := range a.Entries {
		in.Map(3)
		a.Entries[i] = Entry{Version: in.Int("version"), ID: in.Text("id"), Changes: in.Text("changes")}
	}
}

// MaxMessage bounds a user's value that crosses the bus without being stored.
const MaxMessage = 1 << 20
