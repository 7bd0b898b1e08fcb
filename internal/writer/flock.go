package writer

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/hostd/hostd/internal/rundir"
	"github.com/hostd/hostd/internal/system"
)

// fileLock is the writer lock between processes. It only makes waiting fair:
// SQLite's own lock keeps writers apart, so if its files cannot be had, it is
// simply always free.
//
// It is two flocks. A waiter holds the gate until it has the lock, so a process
// that has just let go cannot take the lock back ahead of it. The files stay
// open, since opening and closing them would cost a tenth of a whole commit.
type fileLock struct {
	dir *rundir.Dir

	mu         sync.Mutex // guards the fields below
	gate, lock *os.File
	checked    time.Time // when the files were last seen at their paths
	state      lockState
	since      time.Time     // when the goroutine of a wait began to block
	granted    chan struct{} // closed when a wanted wait succeeds
}

type lockState int

const (
	free      lockState = iota
	held                // by this writer
	wanted              // a goroutine blocks for it
	abandoned           // a goroutine blocks for it, and will let it go
	closing             // the same, and will then close the files
)

// LockPath is the file whose flock is the writer lock.
func LockPath(dir *rundir.Dir) string { return filepath.Join(dir.LocksPath(), "writer.lock") }

func flock(file *os.File, how int) error {
	for {
		if err := syscall.Flock(int(file.Fd()), how); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

// try takes the lock if nobody holds it or waits for it.
func (l *fileLock) try() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state != free {
		return false
	}
	l.refresh()
	if l.lock == nil {
		return true
	}
	err := flock(l.gate, syscall.LOCK_EX|syscall.LOCK_NB)
	if err == nil {
		err = flock(l.lock, syscall.LOCK_EX|syscall.LOCK_NB)
		_ = flock(l.gate, syscall.LOCK_UN)
	}
	if err == nil {
		l.state = held
		system.NoteHolder(l.lock.Name())
	}
	return !errors.Is(err, syscall.EWOULDBLOCK)
}

// refresh opens the files, again if they were deleted. It looks once a second.
func (l *fileLock) refresh() {
	if time.Since(l.checked) < time.Second {
		return
	}
	l.checked = time.Now()
	if stillThere(l.gate) && stillThere(l.lock) {
		return
	}
	l.closeFiles()
	var gateErr, lockErr error
	l.gate, gateErr = l.dir.OpenFile(filepath.Join(l.dir.LocksPath(), "writer-gate.lock"), os.O_RDONLY)
	l.lock, lockErr = l.dir.OpenFile(LockPath(l.dir), os.O_RDONLY)
	if gateErr != nil || lockErr != nil {
		l.closeFiles()
	}
}

func stillThere(file *os.File) bool {
	if file == nil {
		return false
	}
	open, openErr := file.Stat()
	named, namedErr := os.Stat(file.Name())
	return openErr == nil && namedErr == nil && os.SameFile(open, named)
}

// request joins the queue after a failed try. It returns a channel that is
// closed once the lock is held, and the time since when it has been out of reach.
func (l *fileLock) request() (granted <-chan struct{}, since time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state == free {
		l.since = time.Now()
		go l.block(l.gate, l.lock)
	}
	l.state, l.granted = wanted, make(chan struct{})
	return l.granted, l.since
}

// block cannot be cancelled, so nobody waits for it to return.
func (l *fileLock) block(gate, lock *os.File) {
	_ = flock(gate, syscall.LOCK_EX)
	_ = flock(lock, syscall.LOCK_EX)
	_ = flock(gate, syscall.LOCK_UN)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state == wanted {
		l.state = held
		system.NoteHolder(lock.Name())
		close(l.granted)
		return
	}
	_ = flock(lock, syscall.LOCK_UN)
	if l.state == closing {
		l.closeFiles()
	}
	l.state = free
}

// release lets go of the lock, or of the wish for it.
func (l *fileLock) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch l.state {
	case held:
		_ = flock(l.lock, syscall.LOCK_UN)
		l.state = free
	case wanted:
		l.state = abandoned
	case free, abandoned, closing:
	}
}

func (l *fileLock) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state == abandoned {
		l.state = closing
		return
	}
	l.closeFiles()
}

func (l *fileLock) closeFiles() {
	_, _ = l.gate.Close(), l.lock.Close() // nil ones only report so
	l.gate, l.lock = nil, nil
}
