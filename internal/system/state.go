package system

import (
	"fmt"
	"time"
)

// FileState is what the system knows of a file without opening it. That of a
// missing file is zero.
type FileState struct {
	ID FileID
	// Born is zero on a filesystem that does not keep it.
	Born time.Time
	// Written is when the contents last changed, and any program may set it.
	// Changed counts a rename or a new mode too, and only the system sets it.
	Written, Changed time.Time
	Size             int64
	Links            int
}

// Exists reports whether there was a file.
func (s FileState) Exists() bool { return s.ID != FileID{} }

// Key names the file in a way that can be stored. Unlike ID it outlasts a
// restart, which may renumber devices, and tells a file from a later one that
// is given its inode.
func (s FileState) Key() string {
	if s.Born.IsZero() {
		return fmt.Sprintf("%x", s.ID.Inode)
	}
	return fmt.Sprintf("%x-%x", s.ID.Inode, s.Born.UnixNano())
}
