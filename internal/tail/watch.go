package tail

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/jsondoc"
	"github.com/hostd/hostd/internal/protocol"
)

// Filter says where a stream of commits starts, and what it lets through.
type Filter struct {
	// Since is the version to start after. nil is now.
	Since *int64
	// Identity, unless empty, is the database that Since belongs to.
	Identity string
	// Collection, unless nil, leaves out the changes to all else.
	Collection *string
}

// Watch streams commits until ctx or the log ends; the last pair has that error.
// It fixes its starting point before it returns.
func (l *Log) Watch(ctx context.Context, filter Filter) iter.Seq2[protocol.Commit, error] {
	w, err := l.newWatch(ctx, filter)
	return func(yield func(protocol.Commit, error) bool) {
		if !w.begin(err, yield) {
			return
		}
		reader := l.Follow(w.after)
		defer reader.Close()
		for {
			entries, err := reader.Next(ctx)
			if !w.deliver(entries, reader.Version, err, yield) {
				return
			}
		}
	}
}

// Changes is Watch up to the moment of the call.
func (l *Log) Changes(ctx context.Context, filter Filter) iter.Seq2[protocol.Commit, error] {
	w, err := l.newWatch(ctx, filter)
	return func(yield func(protocol.Commit, error) bool) {
		for after, more := w.after, w.begin(err, yield); more && after < w.head; {
			entries, version, err := l.Read(ctx, after)
			entries = entries[:min(int64(len(entries)), w.head-after)]
			after, more = version, w.deliver(entries, version, err, yield)
		}
	}
}

// watch is a Filter, resolved against the database.
type watch struct {
	after, head int64
	reset       bool
	collection  Collection
}

// Collection picks the changes to one collection. The zero value picks all.
type Collection struct {
	name string
	// mention is text that every entry with a change to it has.
	mention string
}

// NewCollection returns that of a valid name.
func NewCollection(name string) Collection {
	return Collection{name, string(jsondoc.AppendString([]byte(`"collection":`), name))}
}

// MayBeIn is false if an entry is sure to have no change to the collection.
func (c Collection) MayBeIn(entry protocol.Entry) bool {
	return strings.Contains(entry.Changes, c.mention)
}

func (l *Log) newWatch(ctx context.Context, filter Filter) (w watch, err error) {
	if filter.Collection != nil {
		if err := protocol.CheckCollection(*filter.Collection); err != nil {
			return w, err
		}
		w.collection = NewCollection(*filter.Collection)
	}
	err = l.file.Read(ctx, func(c *adapter.Conn) (err error) { w.head, err = c.Version(); return err })
	if err == nil { // the caller may keep it, to resume from
		err = l.file.AwaitDurable(ctx, w.head)
	}
	w.after = w.head
	switch since := filter.Since; {
	case filter.Identity != "" && filter.Identity != l.file.Identity(), since != nil && (*since > w.head || *since < 0):
		w.reset = true
	case since != nil:
		w.after = *since
	}
	return w, err
}

func (w watch) begin(err error, yield func(protocol.Commit, error) bool) bool {
	return err == nil && !w.reset || w.deliver(nil, w.after, err, yield)
}

// deliver yields an error, or entries, or with neither a reset to version. It
// reports whether the stream goes on.
func (w watch) deliver(entries []protocol.Entry, version int64, err error, yield func(protocol.Commit, error) bool) bool {
	if err != nil {
		yield(protocol.Commit{}, err)
		return false
	}
	if len(entries) == 0 {
		return yield(protocol.Commit{Reset: true, Version: version}, nil)
	}
	for _, entry := range entries {
		if !w.collection.MayBeIn(entry) {
			continue
		}
		commit, err := entry.Commit()
		if err == nil && w.collection.name != "" {
			commit.Changes = slices.DeleteFunc(commit.Changes, func(c protocol.Change) bool { return c.Collection != w.collection.name })
			if len(commit.Changes) == 0 {
				continue
			}
		}
		if !yield(commit, err) || err != nil {
			return false
		}
	}
	return true
}
