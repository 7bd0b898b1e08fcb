package ipcbus

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/hostd/hostd/internal/system"
)

// bind puts the socket of a long path in a private directory, and leaves a
// symbolic link to it at path.
func bind(path string) (*net.UnixListener, error) {
	if len(path) <= maxAddress {
		return bindAt(path)
	}
	home, err := os.Stat(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("/tmp", "ipcbus-")
	if err != nil {
		return nil, err
	}
	address := filepath.Join(dir, "socket")
	listener, err := bindAt(address)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	if uid, gid := system.Owner(home); os.Geteuid() == 0 {
		err = errors.Join(os.Lchown(address, uid, gid), os.Lchown(dir, uid, gid))
	}
	if err = errors.Join(err, os.Symlink(address, path)); err != nil {
		return nil, errors.Join(err, listener.Close(), os.RemoveAll(dir))
	}
	return listener, nil
}

func connect(ctx context.Context, path string) (*net.UnixConn, error) {
	if len(path) > maxAddress {
		var err error
		if path, err = os.Readlink(path); err != nil {
			return nil, err
		}
	}
	return connectAt(ctx, path)
}

func unlink(path string) error {
	if address, err := os.Readlink(path); err == nil {
		return errors.Join(os.Remove(address), os.Remove(filepath.Dir(address)), os.Remove(path))
	}
	return os.Remove(path)
}

func credentials(fd int) (uid, pid int, err error) {
	cred, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return 0, 0, err
	}
	pid, err = unix.GetsockoptInt(fd, unix.SOL_LOCAL, unix.LOCAL_PEERPID)
	return int(cred.Uid), pid, err
}

func readNow(fd uintptr, p []byte) (int, error)  { return unix.Read(int(fd), p) }
func writeNow(fd uintptr, p []byte) (int, error) { return unix.Write(int(fd), p) }

func peerSocket(conn *net.UnixConn) (socket, error) { return newSocket(conn) }
