package hostd

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/hostd/hostd/internal/protocol"
)

// Commit is what a watcher hears. Its fields are:
//
//	Version the commit's version
//	ID      its id
//	Changes its effects, in order
//	Reset   set instead of the last two when the commits up to Version cannot
//	        be had: read afresh what you keep, and go on
type Commit = protocol.Commit

// Change is one effect of a commit. Its fields are:
//
//	Op         OpPut, OpDelete, OpTruncate, OpMeta or OpSQL
//	Collection and Key, or for a collection's metadata Name
//	Value      the whole new document, or the metadata
//	Tables     the tables that SQL wrote
type Change = protocol.Change

// WatchOption narrows Watch or Changes.
type WatchOption func(*watchConfig)

type watchConfig struct {
	since      *int64
	identity   string
	collection *string
}

// Since starts after a version instead of now.
func Since(version int64) WatchOption { return func(c *watchConfig) { c.since = &version } }

// InDatabase says which [DB.Identity] the starting version belongs to. If this
// database has another, the watcher starts with a reset.
func InDatabase(identity string) WatchOption { return func(c *watchConfig) { c.identity = identity } }

// InCollection leaves out the changes to all else, and commits with no others.
func InCollection(name string) WatchOption { return func(c *watchConfig) { c.collection = &name } }

// Watch streams every commit of every member, once and in order, from the
// moment of the call until ctx ends or the DB is closed; the last pair has
// that error. A slow loop holds nobody up: it catches up from the log, or gets
// a reset where the log no longer reaches.
func (db *DB) Watch(ctx context.Context, options ...WatchOption) iter.Seq2[Commit, error] {
	w, err := db.newWatch(ctx, options)
	return func(yield func(Commit, error) bool) {
		if !w.begin(err, yield) {
			return
		}
		tail := db.member.Tail(w.after)
		defer tail.Close()
		for {
			entries, err := tail.Next(ctx)
			if !w.deliver(entries, tail.Version, err, yield) {
				return
			}
		}
	}
}

// Changes is Watch from a version up to the moment of the call.
func (db *DB) Changes(ctx context.Context, since int64, options ...WatchOption) iter.Seq2[Commit, error] {
	w, err := db.newWatch(ctx, append(slices.Clip(options), Since(since)))
	return func(yield func(Commit, error) bool) {
		for after, more := w.after, w.begin(err, yield); more && after < w.head; {
			entries, version, err := db.member.ReadLog(ctx, after)
			entries = entries[:min(int64(len(entries)), w.head-after)]
			after, more = version, w.deliver(entries, version, err, yield)
		}
	}
}

// watch is where a stream of commits starts, and what it lets through.
type watch struct {
	after, head int64
	reset       bool
	collection  string
	// mention is text that every entry with a change to the collection has.
	mention string
}

func (db *DB) newWatch(ctx context.Context, options []WatchOption) (w watch, err error) {
	var config watchConfig
	for _, option := range options {
		option(&config)
	}
	if config.collection != nil {
		if err := protocol.CheckCollection(*config.collection); err != nil {
			return w, err
		}
		w.collection = *config.collection
		w.mention = string(protocol.AppendString([]byte(`"collection":`), w.collection))
	}
	w.head, err = db.Version(ctx)
	w.after = w.head
	switch since := config.since; {
	case config.identity != "" && config.identity != db.Identity(), since != nil && (*since > w.head || *since < 0):
		w.reset = true
	case since != nil:
		w.after = *since
	}
	return w, err
}

func (w watch) begin(err error, yield func(Commit, error) bool) bool {
	return err == nil && !w.reset || w.deliver(nil, w.after, err, yield)
}

// deliver yields an error, or entries, or with neither a reset to version. It
// reports whether the stream goes on.
func (w watch) deliver(entries []protocol.Entry, version int64, err error, yield func(Commit, error) bool) bool {
	if err != nil {
		yield(Commit{}, err)
		return false
	}
	if len(entries) == 0 {
		return yield(Commit{Reset: true, Version: version}, nil)
	}
	for _, entry := range entries {
		if !strings.Contains(entry.Changes, w.mention) {
			continue
		}
		commit, err := entry.Commit()
		if err == nil && w.collection != "" {
			commit.Changes = slices.DeleteFunc(commit.Changes, func(c Change) bool { return c.Collection != w.collection })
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
