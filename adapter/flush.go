package adapter

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/system"
)

// SQLite would flush inside COMMIT, with its write lock held, so that each process
// waited for the flushes of all others. hostd commits without a flush, unlocks, and
// then flushes the WAL itself. A flush covers every commit before it, whoever made that.
//
// So a commit can be read before it is durable. Whatever acts on one first waits for
// a flush: a writer with [File.Settle], and a reader with [File.AwaitDurable].

// flusher lets the goroutines of a member share flushes.
type flusher struct {
	// version is the last that this member knows to be durable.
	version atomic.Int64
	// took is a running mean of the time of a flush.
	took atomic.Int64

	// mu guards next, the flush that has yet to start.
	mu   sync.Mutex
	next *flush

	// running is held during a flush, and guards the fields below.
	running sync.Mutex
	// wal stays open. SQLite takes no lock on that file, so closing it drops none.
	wal *os.File
	// failed says that the last flush did.
	failed bool
}

type flush struct {
	done chan struct{}
	err  error
}

// Flush makes all commits so far durable.
func (f *File) Flush() error {
	fl := &f.flusher
	fl.mu.Lock()
	if shared := fl.next; shared != nil {
		fl.mu.Unlock()
		<-shared.done
		return shared.err
	}
	own := &flush{done: make(chan struct{})}
	fl.next = own
	fl.mu.Unlock()

	fl.running.Lock() // the flush under way may have missed the caller's commit
	defer fl.running.Unlock()
	defer close(own.done)
	fl.mu.Lock()
	fl.next = nil
	fl.mu.Unlock()
	own.err = f.flushOrRewrite()
	return own.err
}

// flushOrRewrite deals with a flush that fails. The system may then take pages for
// written that are not, and after a power loss SQLite would drop all commits past
// that hole. So no later flush counts until a checkpoint has copied them all.
func (f *File) flushOrRewrite() error {
	fl := &f.flusher
	err := f.flushWAL()
	if f.obstacle != nil {
		return nil //nolint:nilerr // the disk may be one that cannot be written
	}
	if fl.failed = fl.failed || err != nil; !fl.failed {
		return nil
	}
	if c, connectErr := f.Connect(); connectErr == nil {
		fl.failed = !c.checkpoint()
		_ = c.Close() // it has no transaction
	}
	if fl.failed {
		return cmp.Or(err, errors.New("an earlier flush of "+f.path+" failed, and the file could not be checkpointed since"))
	}
	return err
}

func (f *File) flushWAL() (err error) {
	fl := &f.flusher
	if fl.wal == nil {
		if f.isClosed() {
			return protocol.Closed()
		}
		// Whoever made the WAL may have been killed before its name was durable.
		if err := flushDirectory(filepath.Dir(f.path)); err != nil {
			return err
		}
		if fl.wal, err = os.Open(f.path + "-wal"); system.Missing(err) {
			return nil // Check tells if there should be one
		} else if err != nil {
			return err
		}
	}
	if !f.opened.WAL.Exists() { // nothing then keeps this one at the path
		defer fl.closeWAL()
	}
	began := time.Now()
	err = system.FlushData(fl.wal)
	mean := fl.took.Load()
	fl.took.Store(mean + (int64(time.Since(began))-mean)/8)
	return err
}

func flushDirectory(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (fl *flusher) closeWAL() {
	_ = fl.wal.Close() // it was not written, and a nil one only reports so
	fl.wal = nil
}

func (fl *flusher) close() {
	fl.running.Lock()
	defer fl.running.Unlock()
	fl.closeWAL()
}

// reached notes that a version is durable.
func (fl *flusher) reached(version int64) {
	for known := fl.version.Load(); known < version && !fl.version.CompareAndSwap(known, version); {
		known = fl.version.Load()
	}
}

// FlushTime is about how long a flush has taken of late.
func (f *File) FlushTime() time.Duration { return time.Duration(f.flusher.took.Load()) }

// AwaitDurable returns once a version that was read is as durable as the database's
// setting asks. It comes before a commit is handed to a watcher or a source.
func (f *File) AwaitDurable(ctx context.Context, version int64) error {
	if version <= f.flusher.version.Load() {
		return nil
	}
	var settings Settings
	err := f.Read(ctx, func(c *Conn) (err error) { settings, err = c.Settings(); return err })
	if err != nil || settings.Synchronous != Full {
		return err
	}
	if err := f.Flush(); err != nil {
		return f.Explain(err)
	}
	f.flusher.reached(version)
	return nil
}
