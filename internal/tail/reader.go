package tail

import (
	"context"
	"sync"

	"github.com/hostd/hostd/internal/protocol"
)

// Reader follows the log. It is for one goroutine at a time.
type Reader struct {
	log *Log
	// Version is the last version delivered.
	Version int64
	// Close must be called when the reader is no longer read.
	Close func()
}

// Follow returns a reader of the commits after a version.
func (l *Log) Follow(after int64) *Reader {
	l.addReaders(1)
	unsubscribe := l.subscribe()
	return &Reader{log: l, Version: after, Close: sync.OnceFunc(func() {
		unsubscribe()
		l.addReaders(-1)
	})}
}

// Next waits for the next entries. If the log no longer has them it returns
// none, and has moved Version to the log's end: that is a reset.
func (r *Reader) Next(ctx context.Context) ([]protocol.Entry, error) {
	for {
		if err := ctx.Err(); err != nil {
			return nil, protocol.AsError(err)
		}
		entries, changed, err := r.log.after(r.Version)
		switch {
		case err != nil:
			return nil, err
		case entries != nil:
			r.Version = entries[len(entries)-1].Version
			return entries, nil
		case changed == nil:
			entries, version, err := r.log.Read(ctx, r.Version)
			if err == nil {
				r.Version = version
			}
			return entries, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}
