package importer

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
)

// spool keeps checked records in a temporary file, so that input of any size,
// from a pipe too, can be read to its end before the first of it is written.
type spool struct {
	file *os.File
	buf  *bufio.Writer
	enc  *gob.Encoder
	dec  *gob.Decoder
}

// spoolUntilDone is newSpool that returns when ctx ends, although a read from a pipe goes on.
func spoolUntilDone(ctx context.Context, r *Reader, progress func(records int)) (*spool, error) {
	var s *spool
	done := make(chan error, 1)
	go func() {
		var err error
		s, err = newSpool(r, progress)
		done <- err
	}()
	select {
	case err := <-done:
		return s, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// newSpool reads all of r. It calls progress with the count of records so far.
func newSpool(r *Reader, progress func(records int)) (*spool, error) {
	file, err := os.CreateTemp("", "hostd-import-")
	if err != nil {
		return nil, spoolError(err)
	}
	s := &spool{file: file, buf: bufio.NewWriterSize(file, 64<<10)}
	s.enc = gob.NewEncoder(s.buf)
	// Without a name the file goes with the process, however that ends.
	if err = spoolError(os.Remove(file.Name())); err == nil {
		err = s.fill(r, progress)
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *spool) fill(r *Reader, progress func(records int)) error {
	for n := 1; ; n++ {
		record, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if err := s.enc.Encode(record); err != nil {
			return spoolError(err)
		}
		progress(n)
	}
	s.dec = gob.NewDecoder(bufio.NewReaderSize(io.NewSectionReader(s.file, 0, 1<<62), 64<<10))
	return spoolError(s.buf.Flush())
}

func spoolError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot keep the input while it is checked: %w; set TMPDIR to a directory with room, or use --stream", err)
}

// next returns the next record, or io.EOF after the last.
func (s *spool) next() (Record, error) {
	var record Record
	err := s.dec.Decode(&record)
	return record, err
}

func (s *spool) close() error { return s.file.Close() }
