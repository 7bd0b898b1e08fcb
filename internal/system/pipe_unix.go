//go:build unix

package system

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// NamedPipe is os.Pipe for a pipe that others can write to as well, at a path
// where nothing is yet. Its read end blocks, as a child's standard input must.
func NamedPipe(path string) (r, w *os.File, err error) {
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return nil, nil, &fs.PathError{Op: "mkfifo", Path: path, Err: err}
	}
	_ = ChownLikeParent(path) // it is of use to this process either way
	if r, err = OpenFile(path, os.O_RDONLY, 0); err != nil {
		return nil, nil, errors.Join(err, os.Remove(path))
	}
	if err = syscall.SetNonblock(int(r.Fd()), false); err == nil {
		w, err = OpenFile(path, os.O_WRONLY, 0)
	}
	if err != nil {
		return nil, nil, errors.Join(err, r.Close(), os.Remove(path))
	}
	return r, w, nil
}

// Nudge writes an empty line to a named pipe, and reports whether anyone reads it.
// It waits for no reader, and writes to no other kind of file.
func Nudge(path string) (read bool) {
	pipe, err := OpenFile(path, os.O_WRONLY, 0) // which fails without a reader
	if err != nil {
		return false
	}
	defer pipe.Close()
	if info, err := pipe.Stat(); err != nil || info.Mode()&fs.ModeNamedPipe == 0 {
		return false
	}
	_, err = pipe.WriteString("\n")
	return err == nil
}
