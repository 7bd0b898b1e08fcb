package writer

import (
	"context"
	"encoding/binary"
	"os"
	"path/filepath"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/rundir"
)

// Trace tells the writes of outside SQLite clients from hostd's own, which
// data_version cannot do when both fall between two looks. In a database with
// users' tables, each transaction of hostd's notes how long it left the WAL; if
// the next finds another length, an outsider wrote. It is a hint: a mismatch
// can also come from a crash, or from a WAL that was emptied.
type Trace struct {
	// Frames is the length in which hostd last left the WAL.
	Frames int64
	// Outside counts the times that hostd found another.
	Outside int64
}

func tracePath(dir *rundir.Dir) string { return filepath.Join(dir.LocksPath(), "trace") }

const traceSize = 16

// decodeTrace gives the zero trace for a short file: none is as good as a wrong one.
func decodeTrace(stored []byte) Trace {
	if len(stored) < traceSize {
		return Trace{}
	}
	return Trace{Frames: int64(binary.BigEndian.Uint64(stored)), Outside: int64(binary.BigEndian.Uint64(stored[8:]))}
}

// Trace returns the stored trace, and the WAL's length now.
func (w *Writer) Trace() (trace Trace, frames int64) {
	stored, _ := os.ReadFile(tracePath(w.dir))
	_ = w.file.Read(context.Background(), func(c *adapter.Conn) (err error) {
		frames, err = c.WALFrames()
		return err
	})
	return decodeTrace(stored), frames
}

// finish commits tx and leaves the trace, under the writer lock.
func (w *Writer) finish(tx *adapter.Tx) (adapter.Committed, error) {
	committed, err := tx.Commit()
	if err != nil || !tx.HasUserTables() {
		return committed, err
	}
	w.trace.Use(func(file *os.File) {
		stored := make([]byte, traceSize)
		n, _ := file.ReadAt(stored, 0)
		trace := decodeTrace(stored[:n])
		if trace.Frames != committed.FramesBefore {
			trace.Outside++
		}
		binary.BigEndian.PutUint64(stored, uint64(committed.FramesAfter))
		binary.BigEndian.PutUint64(stored[8:], uint64(trace.Outside))
		_, _ = file.WriteAt(stored, 0)
	})
	return committed, nil
}
