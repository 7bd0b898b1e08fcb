package writer

import (
	"context"
	"encoding/binary"
	"os"
	"path/filepath"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/system"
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

func (w *Writer) tracePath() string { return filepath.Join(w.dir.LocksPath(), "trace") }

// Trace returns the stored trace, and the WAL's length now.
func (w *Writer) Trace() (trace Trace, frames int64) {
	stored, _ := os.ReadFile(w.tracePath())
	_, _ = binary.Decode(stored, binary.BigEndian, &trace) // none is as good as a wrong one
	return trace, w.walFrames()
}

func (w *Writer) walFrames() (frames int64) {
	_ = w.file.Read(context.Background(), func(c *adapter.Conn) (err error) {
		frames, err = c.WALFrames()
		return err
	})
	return frames
}

// finish commits tx and leaves the trace, under the writer lock.
func (w *Writer) finish(tx *adapter.Tx) ([]protocol.Entry, error) {
	if !tx.HasUserTables() {
		return tx.Commit()
	}
	trace, frames := w.Trace()
	if trace.Frames != frames {
		trace.Outside++
	}
	entries, err := tx.Commit()
	trace.Frames = w.walFrames()
	file, openErr := system.OpenFile(w.tracePath(), os.O_WRONLY, 0)
	if openErr != nil {
		file, openErr = w.dir.OpenFile(w.tracePath(), os.O_WRONLY)
	}
	if openErr == nil {
		_ = binary.Write(file, binary.BigEndian, trace)
		_ = file.Close()
	}
	return entries, err
}
