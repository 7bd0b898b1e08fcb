package rundir

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"

	"github.com/hostd/hostd/internal/system"
)

// Confirmation is a sender's last word: it has seen the outcomes of all its
// requests up to Seq, of which the last to be committed took Version.
//
// Each request confirms those before it. The last has no successor, and a commit
// just for that would double the cost of a one-shot write. So it is left in a
// file for a later writer. One that is lost only keeps a receipt until it expires.
type Confirmation struct{ Sender, Seq, Version int64 }

// maxConfirmationBytes bounds the file while only older builds commit, which do not empty it.
const maxConfirmationBytes = 1 << 20

func (d *Dir) confirmationsPath() string { return filepath.Join(d.LocksPath(), "confirmations") }

// Confirm leaves a confirmation, if it can. It does not make the directory.
func (d *Dir) Confirm(c Confirmation) {
	if d.Check() != nil {
		return
	}
	file, err := system.OpenFile(d.confirmationsPath(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() < maxConfirmationBytes {
		_ = binary.Write(file, binary.BigEndian, c) // one write, so that those of others do not cut it
		_ = system.ChownLikeParent(file.Name())
	}
}

// TakeConfirmations returns those that were left, and removes them.
func (d *Dir) TakeConfirmations() []Confirmation {
	file, err := system.OpenFile(d.confirmationsPath(), os.O_RDONLY, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	if d.Check() != nil || os.Remove(file.Name()) != nil {
		return nil
	}
	data, _ := io.ReadAll(io.LimitReader(file, 2*maxConfirmationBytes)) // what could be read is true
	all := make([]Confirmation, len(data)/binary.Size(Confirmation{}))
	_ = binary.Read(bytes.NewReader(data), binary.BigEndian, all) // data is long enough
	return all
}
