package rundir

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/hostd/hostd/internal/system"
)

// Unsaved says that a version was committed to the WAL, while the main file was as
// File describes it. If it still is and the WAL is gone, that commit is lost.
type Unsaved struct {
	File    string `json:"file"`
	Version int64  `json:"version"`
}

func (d *Dir) unsavedPath() string { return filepath.Join(d.LocksPath(), "unsaved") }

// NoteUnsaved replaces the note, if it can. It does not make the directory.
func (d *Dir) NoteUnsaved(u Unsaved) {
	if d.Check() != nil {
		return
	}
	// Not O_TRUNC, after which ext4 writes a file out as it is closed.
	file, err := system.OpenFile(d.unsavedPath(), os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return
	}
	defer file.Close()
	_ = json.NewEncoder(file).Encode(u) // without the note, only a warning is missed
	_ = system.ChownLikeParent(file.Name())
}

// Unsaved returns the note, or the zero value.
func (d *Dir) Unsaved() (u Unsaved) {
	file, err := system.OpenFile(d.unsavedPath(), os.O_RDONLY, 0)
	if err != nil {
		return u
	}
	defer file.Close()
	if d.Check() != nil || json.NewDecoder(file).Decode(&u) != nil { // the rest of a longer note may follow
		return Unsaved{}
	}
	return u
}

// ForgetUnsaved removes the note.
func (d *Dir) ForgetUnsaved() { _ = os.Remove(d.unsavedPath()) }
