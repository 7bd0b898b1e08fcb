package ipcbus

import (
	"cmp"
	"errors"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// quietSocket is a socket that Go's poller does not know. That asks to hear of room
// to write too, and so wakes a process each time the other end reads its message:
// twice for each request where once will do. The poller waits on an epoll instance
// instead, which asks only for input.
type quietSocket struct {
	rawSocket
	file *os.File
	// input is the epoll instance.
	input    *os.File
	awaitRaw syscall.RawConn

	mu sync.Mutex // guards polled
	// polled is a copy of file that the poller does know, made if a write has to wait.
	polled net.Conn
}

// peerSocket takes a connection over, and closes it. The hub's ends stay as they
// are: it is seldom asleep, and would need two descriptors for each peer.
func peerSocket(conn *net.UnixConn) (_ socket, err error) {
	defer conn.Close()
	s := &quietSocket{}
	defer func() {
		if err != nil {
			_ = s.Close()
		}
	}()
	if s.file, err = unpolledCopy(conn); err != nil {
		return nil, err
	}
	if s.raw, err = s.file.SyscallConn(); err != nil {
		return nil, err
	}
	poll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	err = unix.SetNonblock(poll, true)
	s.input = os.NewFile(uintptr(poll), "epoll")
	_ = s.raw.Control(func(fd uintptr) { // nobody else can have closed it
		err = cmp.Or(err, unix.EpollCtl(poll, unix.EPOLL_CTL_ADD, int(fd), &unix.EpollEvent{Events: unix.EPOLLIN}))
	})
	if err == nil {
		s.awaitRaw, err = s.input.SyscallConn()
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// unpolledCopy rests on NewFile leaving a descriptor alone that blocks at that moment.
func unpolledCopy(conn *net.UnixConn) (file *os.File, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var copied int
	if closed := raw.Control(func(fd uintptr) { copied, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) }); closed != nil || err != nil {
		return nil, cmp.Or(closed, err)
	}
	err = unix.SetNonblock(copied, false)
	file = os.NewFile(uintptr(copied), "socket")
	return file, cmp.Or(err, unix.SetNonblock(copied, true))
}

func (s *quietSocket) Read(p []byte) (int, error) {
	var n int
	var readErr, closed error
	err := s.awaitRaw.Read(func(uintptr) bool {
		closed = s.raw.Control(func(fd uintptr) { n, readErr = readNow(fd, p) })
		return closed != nil || !errors.Is(readErr, syscall.EAGAIN)
	})
	return readResult(n, cmp.Or(err, closed, readErr))
}

func (s *quietSocket) SetReadDeadline(t time.Time) error { return s.input.SetReadDeadline(t) }

func (s *quietSocket) waiting() (_ net.Conn, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.polled == nil {
		s.polled, err = net.FileConn(s.file)
	}
	return s.polled, err
}

func (s *quietSocket) Write(p []byte) (int, error) {
	conn, err := s.waiting()
	if err != nil {
		_ = s.Close() // or the reader would wait for answers to what was never sent
		return 0, err
	}
	return conn.Write(p)
}

func (s *quietSocket) SetWriteDeadline(t time.Time) error {
	conn, err := s.waiting()
	if err != nil {
		return err
	}
	return conn.SetWriteDeadline(t)
}

func (s *quietSocket) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := errors.Join(s.input.Close(), s.file.Close())
	if s.polled != nil {
		err = errors.Join(err, s.polled.Close())
	}
	return err
}
