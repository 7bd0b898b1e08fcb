package system_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hostd/hostd/internal/system"
)

// quietPair returns a QuietSocket, and the socket's other end.
func quietPair(t *testing.T) (*system.QuietSocket, *os.File) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	near, far := os.NewFile(uintptr(fds[0]), "near"), os.NewFile(uintptr(fds[1]), "far")
	s, err := system.NewQuietSocket(near)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _, _ = s.Close(), near.Close(), far.Close() })
	return s, far
}

func TestAQuietSocketCarriesMoreThanItsBufferBothWaysToTheEnd(t *testing.T) {
	s, far := quietPair(t)
	sent := bytes.Repeat([]byte("0123456789a"), 300_000)
	go func() { _, _ = s.Write(sent) }() // the comparison shows a failure
	go func() {
		_, _ = io.CopyN(far, far, int64(len(sent)))
		_ = far.Close()
	}()
	if got, err := io.ReadAll(s); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("%d of %d bytes came back: %v", len(got), len(sent), err)
	}
}

func TestAReadOfAQuietSocketEndsWithItsDeadlineOrClose(t *testing.T) {
	s, _ := quietPair(t)
	_ = s.SetReadDeadline(time.Now().Add(time.Millisecond))
	if _, err := s.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("past its deadline it gave %v", err)
	}
	_ = s.SetReadDeadline(time.Time{})
	go s.Close()
	if _, err := s.Read(make([]byte, 1)); err == nil {
		t.Error("it gave no error after Close")
	}
}

func TestAPipeIsReadAsItIs(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	defer w.Close()
	if system.Quietly(r) != io.ReadWriter(r) {
		t.Error("it was taken for a socket")
	}
}
