//go:build unix

package system

import (
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func stateByStat(path string) FileState {
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil {
		return FileState{}
	}
	return FileState{
		ID:      FileID{uint64(st.Dev), st.Ino}, //nolint:unconvert // Dev is narrower on macOS
		Written: time.Unix(st.Mtim.Unix()), Changed: time.Unix(st.Ctim.Unix()), Size: st.Size, Links: int(st.Nlink),
	}
}

// Attribute returns an extended attribute of a file, or "" if it cannot be had.
// Neither this nor SetAttribute opens the file.
func Attribute(path, name string) string {
	value := make([]byte, 1024)
	n, err := unix.Getxattr(path, "user."+name, value)
	if err != nil {
		return ""
	}
	return string(value[:n])
}

// SetAttribute stores an extended attribute. Without replace, it fails if there is one.
func SetAttribute(path, name, value string, replace bool) error {
	flags := unix.XATTR_CREATE
	if replace {
		flags = 0
	}
	return unix.Setxattr(path, "user."+name, []byte(value), flags)
}

// Readable reports whether this process may read a path.
func Readable(path string) bool { return unix.Access(path, unix.R_OK) == nil }

// OutOfDescriptors reports whether err says that the process, or the system, can open no more files.
func OutOfDescriptors(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// OnReadOnlyMount reports whether nobody may write to a path, whatever its mode.
func OnReadOnlyMount(path string) bool { return errors.Is(unix.Access(path, unix.W_OK), syscall.EROFS) }
