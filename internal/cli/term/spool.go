package term

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"time"
)

// patience is how long, in all, a command waits for its reader while it is inside a read.
const patience = 100 * time.Millisecond

// Spooled passes on values that are streamed from inside a read. What is printed
// meanwhile does not wait long for the reader of the output, who would keep the WAL
// from shrinking: it goes to a temporary file, and on from there once the read has
// ended. limit, unless 0, bounds that file for a read that may have no end.
func Spooled[T any](ctx context.Context, o *Output, limit int64, values iter.Seq2[T, error]) iter.Seq2[T, error] {
	if info, err := os.Stdout.Stat(); err == nil && info.Mode().IsRegular() {
		return values
	}
	return func(yield func(T, error) bool) {
		var none T
		if err := o.Flush(); err != nil {
			yield(none, err)
			return
		}
		s := &spool{ctx: ctx, out: os.Stdout, limit: limit}
		o.Reset(s)
		defer o.Reset(os.Stdout)
		more := true
		for value, err := range values {
			if more = yield(value, err); !more {
				break
			}
		}
		if err := cmp.Or(o.Flush(), s.drain()); err != nil && more {
			yield(none, err)
		}
	}
}

// spool is a writer that stops waiting for a slow reader.
type spool struct {
	ctx   context.Context // that of the one command
	out   io.Writer
	limit int64
	// direct says that the file has failed, so writes wait for the reader after all.
	direct bool

	waited time.Duration
	// chunk is the write under way, whose result pending gets. pending is nil if there is none.
	chunk   []byte
	pending chan error
	// file has the size bytes that come after chunk.
	file *os.File
	size int64
}

func (s *spool) Write(p []byte) (int, error) {
	if !s.direct && s.pending == nil {
		return len(p), s.send(p)
	}
	if !s.direct {
		err := s.keep(p)
		if err == nil {
			return len(p), nil
		}
		fmt.Fprintf(os.Stderr, "hostd: the output is read slowly and cannot be kept (%v), so the WAL grows until it is read: "+
			"redirect it to a file, or set TMPDIR to a directory with room\n", err)
		s.direct = true
	}
	if err := s.drain(); err != nil {
		return 0, err
	}
	return s.out.Write(p)
}

// send writes p, and leaves the write pending if the patience runs out.
func (s *spool) send(p []byte) error {
	chunk, done, start := append(s.chunk[:0], p...), make(chan error, 1), time.Now()
	go func() {
		_, err := s.out.Write(chunk)
		done <- err
	}()
	s.chunk = chunk
	select {
	case err := <-done:
		// A reader that keeps up takes a moment too, and must not wear the patience out.
		s.waited += max(time.Since(start)-time.Millisecond, 0)
		return err
	case <-time.After(time.Millisecond + patience - s.waited):
		s.pending = done
		return nil
	}
}

func (s *spool) keep(p []byte) (err error) {
	if s.limit != 0 && s.size > s.limit {
		return fmt.Errorf("it is past %d MiB", s.limit>>20)
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "hostd-output-"); err != nil {
			return err
		}
		_ = os.Remove(s.file.Name()) // without a name it goes with the process, however that ends
	}
	if _, err = s.file.WriteAt(p, s.size); err == nil {
		s.size += int64(len(p))
	}
	return err
}

// drain returns once the reader has taken all that was written.
func (s *spool) drain() (err error) {
	if s.pending != nil {
		err = <-s.pending
	}
	if s.file != nil {
		if err == nil {
			err = s.copyFile()
		}
		_ = s.file.Close()
	}
	s.pending, s.file, s.size = nil, nil, 0
	return err
}

// copyFile ends early, after a whole line, if the command is interrupted.
func (s *spool) copyFile() error {
	kept := bufio.NewReader(io.NewSectionReader(s.file, 0, s.size))
	for s.ctx.Err() == nil {
		if _, err := io.CopyN(s.out, kept, 64<<10); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
	rest, _ := kept.ReadBytes('\n') // or to the end
	_, err := s.out.Write(rest)
	return cmp.Or(err, s.ctx.Err())
}
