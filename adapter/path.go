package adapter

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/hostd/hostd/internal/crash"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/system"
)

// Resolve returns the one path by which all members know a database: absolute,
// with no symbolic link in it. The file need not exist, but its directory must.
func Resolve(path string) (string, error) {
	if path == "" || path == ":memory:" || strings.ContainsRune(path, 0) {
		return "", protocol.Errorf(protocol.Invalid, "the database needs the path of a file, not %q", path)
	}
	if !filepath.IsAbs(path) {
		here, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = here + "/" + path // not Join, which would cancel .. against a symlink
	}
	const maxLinks = 40
	for range maxLinks {
		given, name := filepath.Split(path)
		dir, err := filepath.EvalSymlinks(given)
		if system.Missing(err) {
			return "", protocol.Errorf(protocol.NotFound, "the directory %s does not exist: create it, or check the path", filepath.Clean(given))
		} else if err != nil {
			return "", err
		}
		path = filepath.Join(dir, name)
		target, err := os.Readlink(path)
		if err != nil {
			return path, checkKind(path)
		}
		if path = target; !filepath.IsAbs(target) {
			path = dir + "/" + target
		}
	}
	return "", protocol.Errorf(protocol.Invalid, "%s is a loop of symbolic links", path)
}

// maxPath is what SQLite takes (512 bytes), less room for "-journal".
const maxPath = 504

func checkKind(path string) error {
	if len(path) > maxPath || len(filepath.Base(path)+"-journal") > 255 {
		return protocol.Errorf(protocol.Invalid, "the database's path has %d bytes: SQLite's limit is %d, and 247 for the file's name", len(path), maxPath)
	}
	info, err := os.Stat(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err == nil && !info.Mode().IsRegular() {
		return protocol.Errorf(protocol.Invalid, "%s is a directory or a device, not a database file", path)
	}
	return err
}

// Mount returns the filesystem that has a resolved path.
func Mount(path string) system.Mount {
	mount := system.MountOf(filepath.Dir(path))
	if pretended := crash.Pretend("FILESYSTEM"); pretended != "" {
		mount.Type = pretended
	}
	return mount
}

// CheckFilesystem refuses a filesystem on which the locks may not work.
func CheckFilesystem(path string) error {
	if mount := Mount(path); mount.Unsafe() {
		return protocol.Errorf(protocol.Failed, "%s is on %s, a %s mount, where locks and SQLite's WAL are not safe: move the database to a local disk or, "+
			"if only this machine ever opens it, set HOSTD_UNSAFE_FILESYSTEM=1", path, mount.Point, mount.Type)
	}
	return nil
}

// Empty reports whether the file is missing or has no bytes yet.
func (f *File) Empty() bool {
	info, err := os.Stat(f.path)
	return errors.Is(err, os.ErrNotExist) || err == nil && info.Size() == 0
}

// CheckWritable refuses a directory in which no database can be created.
func (f *File) CheckWritable() error {
	if dir := filepath.Dir(f.path); !system.Writable(dir) {
		return readOnlyDirectory(dir)
	}
	return nil
}

// sidecars are the -wal and -shm files as they were at one moment.
type sidecars map[string]system.FileID

func (f *File) sidecars() sidecars {
	found := sidecars{}
	for _, path := range []string{f.path + "-wal", f.path + "-shm"} {
		if id, err := system.Identify(path); err == nil {
			found[path] = id
		}
	}
	return found
}

// remove deletes those that are still the same files.
func (s sidecars) remove() {
	for path, id := range s {
		if id.At(path) {
			_ = os.Remove(path) // another member may have been quicker
		}
	}
}

// Check fails, and goes on failing, once the path no longer leads to the file
// that was opened.
func (f *File) Check() error {
	if !f.replaced.Load() && f.id.At(f.path) && (f.wal == system.FileID{} || f.wal.At(f.walPath)) {
		return nil
	}
	if f.isClosed() { // SQLite removes the -wal with the last connection
		return protocol.Closed()
	}
	f.replaced.Store(true)
	return protocol.Coded(protocol.Failed, protocol.CodeReplaced, "%s, or its -wal file, was deleted or replaced while it was open: open it again", f.path)
}

// Retire moves the WAL of a deleted or replaced file into that file, wherever
// it now is, and removes it. SQLite would leave it at the old path, to be
// replayed into whichever database comes there.
func (f *File) Retire() {
	if f.Check() == nil || f.id.At(f.path) {
		return
	}
	c := f.acquireIdle()
	if c == nil {
		return
	}
	defer f.release(c)
	// This needs no back-off: each try waits out SQLite's busy timeout for others'
	// reads to end, and Close has no context to honour.
	const tries = 20
	for range tries {
		if r, err := c.QueryRow(`PRAGMA wal_checkpoint(TRUNCATE)`); err == nil && r.Int(0) == 0 {
			f.opened.remove()
			return
		}
	}
}

// UnsafeFilesystemAllowed reports whether the environment waives CheckFilesystem.
func UnsafeFilesystemAllowed() bool { return os.Getenv("HOSTD_UNSAFE_FILESYSTEM") == "1" }
