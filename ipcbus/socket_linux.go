package ipcbus

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// viaShortAddress calls use with an address for path. A long path is reached
// through a descriptor of its directory.
func viaShortAddress[T any](path string, use func(address string) (T, error)) (T, error) {
	if len(path) <= maxAddress && filepath.IsAbs(path) { // a relative one may start with the @ of abstract sockets
		return use(path)
	}
	dir, err := os.OpenFile(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		var none T
		return none, err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}

func listen(path string) (*net.UnixListener, error) { return viaShortAddress(path, listenAt) }

func dial(ctx context.Context, path string) (*net.UnixConn, error) {
	return viaShortAddress(path, func(address string) (*net.UnixConn, error) { return dialAt(ctx, address) })
}

func unlink(path string) error { return os.Remove(path) }

func credentials(fd int) (uid, pid int, err error) {
	cred, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0, 0, err
	}
	return int(cred.Uid), int(cred.Pid), nil
}
