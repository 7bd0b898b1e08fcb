// Package system is what hostd needs from the operating system beyond package
// os: who holds a lock, whether a process is stopped, which file a path leads
// to, and what a filesystem is.
//
// Each system has its own files, named for it. What they report about other
// processes is for messages and for giving up sooner: it may be out of date or
// hidden from this user, so no safety may rest on it.
package system

import (
	"fmt"
	"os"
	"path/filepath"
)

// Process describes a running process as far as this user can see it.
type Process struct {
	PID     int
	Command string
	Stopped bool
}

// String names the process for an error message.
func (p Process) String() string {
	text := fmt.Sprintf("pid %d", p.PID)
	if p.Command != "" {
		text += fmt.Sprintf(" (%q)", p.Command)
	}
	if p.Stopped {
		text += fmt.Sprintf(", which is stopped (continue it with `kill -CONT %d`, or end it)", p.PID)
	}
	return text
}

// FileID tells one file from another that later takes its path.
type FileID struct{ Device, Inode uint64 }

// At reports whether path still leads to the file.
func (id FileID) At(path string) bool {
	now, err := Identify(path)
	return err == nil && now == id
}

// ChownLikeParent gives path to the owner of its directory if this process is root,
// so that a run as root leaves nothing that the owner cannot use.
func ChownLikeParent(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	dir, err := os.Stat(filepath.Dir(path))
	if err != nil {
		return err
	}
	if uid, gid := Owner(dir); uid != 0 {
		return os.Lchown(path, uid, gid)
	}
	return nil
}
