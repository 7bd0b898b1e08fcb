package rundir

import (
	"os"
	"sync"
	"time"

	"github.com/hostd/hostd/internal/system"
)

// KeptFile is a small file of hints that commits use too often to open each
// time. If it is deleted, it is made again within a second. It is safe for
// concurrent use.
type KeptFile struct {
	dir  *Dir
	path string

	mu      sync.Mutex // guards the fields below
	file    *os.File
	id      system.FileID
	checked time.Time
	closed  bool
}

// Keep returns the file at a path in the directory. It is made when it is first used.
func (d *Dir) Keep(path string) *KeptFile { return &KeptFile{dir: d, path: path} }

// Use passes use the open file, or does nothing if that cannot be had.
func (k *KeptFile) Use(use func(*os.File)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.closed && time.Since(k.checked) >= time.Second {
		if k.checked = time.Now(); k.file == nil || !k.id.At(k.path) {
			k.open()
		}
	}
	if k.file != nil {
		use(k.file)
	}
}

func (k *KeptFile) open() {
	_ = k.file.Close() // a nil one only reports so
	k.file = nil
	info, err := os.Lstat(k.path)
	if err == nil && !info.Mode().IsRegular() && k.dir.Check() == nil {
		_ = os.Remove(k.path) // whatever is in the way
	}
	if k.file, err = system.OpenFile(k.path, os.O_RDWR, 0); err != nil {
		k.file, _ = k.dir.OpenFile(k.path, os.O_RDWR)
	}
	k.id, _ = system.Identify(k.path)
}

// Close ends the file's use for good.
func (k *KeptFile) Close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	_ = k.file.Close()
	k.file, k.closed = nil, true
}
