//go:build unix

package system

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Gone reports whether no process has the pid.
func Gone(pid int) bool { return pid > 0 && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) }

// identifyByStat is Identify on any system.
func identifyByStat(path string) (FileID, error) {
	var st syscall.Stat_t
	if err := syscall.Stat(path, &st); err != nil {
		return FileID{}, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return FileID{uint64(st.Dev), st.Ino}, nil //nolint:unconvert // Dev is narrower on macOS
}

// Owner returns the user and group that own a file.
func Owner(info fs.FileInfo) (uid, gid int) {
	st, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return os.Geteuid(), os.Getegid()
	}
	return int(st.Uid), int(st.Gid)
}

// Forbidden reports whether err is a sandbox's or the permissions' refusal.
func Forbidden(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) ||
		errors.Is(err, syscall.EAFNOSUPPORT) || errors.Is(err, syscall.EROFS)
}

// Writable reports whether this process may write to a path.
func Writable(path string) bool { return unix.Access(path, unix.W_OK) == nil }

// OpenFile is os.OpenFile for a path at which someone may have put something
// else: it follows no symbolic link, and does not wait on a named pipe.
func OpenFile(path string, flag int, perm fs.FileMode) (*os.File, error) {
	return os.OpenFile(path, flag|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, perm)
}

// DiskFull reports whether err says that the disk or the user's quota is used up.
func DiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// Missing reports whether err says that a path, or a directory on it, does not exist.
func Missing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// NobodyListens reports whether a dial failed because no process accepts at the path.
func NobodyListens(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) ||
		errors.Is(err, syscall.ENOTSOCK) || errors.Is(err, syscall.EAGAIN)
}

// LocalFault reports whether a connection failed for a reason on this side,
// such as a sandbox or a lack of descriptors, and not because its peer hung up.
func LocalFault(err error) bool {
	errno, ok := errors.AsType[syscall.Errno](err)
	return ok && errno != syscall.ECONNRESET && errno != syscall.EPIPE && errno != syscall.ENOTCONN
}

// lockFile waits for a file's exclusive lock.
func lockFile(file *os.File) { _ = flock(file, syscall.LOCK_EX) }

// tryLockFile takes a file's exclusive lock, or returns errLockBusy.
func tryLockFile(file *os.File) error {
	err := flock(file, syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return errLockBusy
	}
	return err
}

func unlockFile(file *os.File) { _ = flock(file, syscall.LOCK_UN) }

func flock(file *os.File, how int) error {
	for {
		if err := syscall.Flock(int(file.Fd()), how); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}
