package system

import (
	"cmp"
	"errors"
	"io"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// QuietSocket reads and writes a stream socket with as few wake-ups as can be had.
//
// Go's poller asks to hear of room to write too, and so wakes a process each time the
// other end reads its message. Here it waits on an epoll instance, which asks only for
// input. And no call blocks, so the scheduler is not told of any, which would wake its
// monitor thread.
type QuietSocket struct {
	file *os.File
	raw  syscall.RawConn
	// input is the epoll instance.
	input    *os.File
	awaitRaw syscall.RawConn
}

// NewQuietSocket is for a socket that Go's poller does not know, and changes none
// of its flags. It fails for any other kind of file. Close leaves file open.
func NewQuietSocket(file *os.File) (s *QuietSocket, err error) {
	s = &QuietSocket{file: file}
	if s.raw, err = file.SyscallConn(); err != nil {
		return nil, err
	}
	poll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	err = unix.SetNonblock(poll, true)
	s.input = os.NewFile(uintptr(poll), "epoll")
	closed := s.raw.Control(func(fd uintptr) {
		_, noSocket := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_TYPE)
		err = cmp.Or(err, noSocket, unix.EpollCtl(poll, unix.EPOLL_CTL_ADD, int(fd), &unix.EpollEvent{Events: unix.EPOLLIN}))
	})
	if err = cmp.Or(closed, err); err == nil {
		s.awaitRaw, err = s.input.SyscallConn()
	}
	if err != nil {
		return nil, errors.Join(err, s.input.Close())
	}
	return s, nil
}

func (s *QuietSocket) transfer(call uintptr, p []byte) (n int, err error) {
	closed := s.raw.Control(func(fd uintptr) {
		done, _, errno := unix.RawSyscall6(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
		if n = int(done); errno != 0 {
			n, err = 0, errno
		}
	})
	return n, cmp.Or(closed, err)
}

// Read implements io.Reader.
func (s *QuietSocket) Read(p []byte) (n int, err error) {
	ended := s.awaitRaw.Read(func(uintptr) bool {
		n, err = s.transfer(unix.SYS_RECVFROM, p)
		return !errors.Is(err, unix.EAGAIN)
	})
	if err = cmp.Or(ended, err); err == nil && n == 0 && len(p) > 0 {
		err = io.EOF
	}
	return n, err
}

// SetReadDeadline is that of a net.Conn.
func (s *QuietSocket) SetReadDeadline(t time.Time) error { return s.input.SetReadDeadline(t) }

// TryWrite writes as much as it can without waiting. It leaves any error for a write to the file to meet.
func (s *QuietSocket) TryWrite(p []byte) (written int) {
	written, _ = s.transfer(unix.SYS_SENDTO, p)
	return written
}

// Write implements io.Writer. It blocks as a write to the file does.
func (s *QuietSocket) Write(p []byte) (int, error) {
	n := s.TryWrite(p)
	if n == len(p) {
		return n, nil
	}
	rest, err := s.file.Write(p[n:])
	return n + rest, err
}

// Close ends a Read that waits.
func (s *QuietSocket) Close() error { return s.input.Close() }

// Quietly returns a QuietSocket on a standard stream if that is a socket, as it is
// for the children of Node and Neovim. Otherwise it returns the file.
func Quietly(stream *os.File) io.ReadWriter {
	if s, err := NewQuietSocket(stream); err == nil {
		return s
	}
	return stream
}
