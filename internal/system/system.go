// Package system holds what hostd needs to know of Linux and macOS: who holds
// a lock, whether a process is stopped, and what a filesystem is.
package system

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Process describes a running process as far as this user can see it.
type Process struct {
	PID     int
	Command string
	Stopped bool
}

// String names the process for an error message.
func (p Process) String() string {
	text := fmt.Sprintf("pid %d", p.PID)
	if p.Command != "" {
		text += fmt.Sprintf(" (%q)", p.Command)
	}
	if p.Stopped {
		text += fmt.Sprintf(", which is stopped (continue it with `kill -CONT %d`, or end it)", p.PID)
	}
	return text
}

// FileID tells one file from another that later takes its path.
type FileID struct{ Device, Inode uint64 }

// identifyByStat is Identify on any system.
func identifyByStat(path string) (FileID, error) {
	var st syscall.Stat_t
	if err := syscall.Stat(path, &st); err != nil {
		return FileID{}, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return FileID{uint64(st.Dev), st.Ino}, nil //nolint:unconvert // Dev is narrower on macOS
}

// At reports whether path still leads to the file.
func (id FileID) At(path string) bool {
	now, err := Identify(path)
	return err == nil && now == id
}

// Owner returns the user and group that own a file.
func Owner(info fs.FileInfo) (uid, gid int) {
	st, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return os.Geteuid(), os.Getegid()
	}
	return int(st.Uid), int(st.Gid)
}

// ChownLikeParent gives path to the owner of its directory if this process is root,
// so that a run as root leaves nothing that the owner cannot use.
func ChownLikeParent(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	dir, err := os.Stat(filepath.Dir(path))
	if err != nil {
		return err
	}
	if uid, gid := Owner(dir); uid != 0 {
		return os.Lchown(path, uid, gid)
	}
	return nil
}

// Forbidden reports whether err is a sandbox's or the permissions' refusal.
func Forbidden(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) ||
		errors.Is(err, syscall.EAFNOSUPPORT) || errors.Is(err, syscall.EROFS)
}

// Mount describes the filesystem under a path.
type Mount struct{ Point, Type string }

// Unsafe reports whether WAL's shared memory or flock may not hold between
// all who can reach the filesystem.
func (m Mount) Unsafe() bool {
	switch m.Type {
	case "nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "webdav", "9p", "virtiofs", "fuse.virtiofs",
		"fuse.sshfs", "fuse.grpcfuse", "fuse.glusterfs", "fakeowner", "vboxsf", "afs", "ceph", "lustre":
		return true
	}
	return false
}
