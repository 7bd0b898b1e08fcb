package adapter

import (
	"fmt"
	"sync/atomic"

	"github.com/hostd/hostd/internal/rundir"
	"github.com/hostd/hostd/internal/system"
)

// A WAL that is deleted while nobody has it open takes its commits with it. Its
// -shm tells of them, unless that went too. So the first commit after each
// checkpoint also leaves a note in the runtime directory.
type lostWAL struct {
	// noted is when the main file had been written, as of this process's last note.
	noted  atomic.Int64
	warned atomic.Bool
}

func describeFile(db system.FileState) string {
	return fmt.Sprintf("%s %d", db.Key(), db.Written.UnixNano())
}

// noteUnsaved follows a commit. before is the main file as it was before that.
func (f *File) noteUnsaved(before system.FileState, version int64) {
	if written := before.Written.UnixNano(); f.lostWAL.noted.Swap(written) != written {
		rundir.Of(f.path).NoteUnsaved(rundir.Unsaved{File: describeFile(before), Version: version})
	}
}

// checkUnsaved warns if a file that was found without a WAL lacks the commit of the
// note. Read that before the version, as others may be committing.
func (f *File) checkUnsaved(note rundir.Unsaved, db system.FileState, version int64) {
	if note.File != describeFile(db) || note.Version <= version {
		return
	}
	if f.warnOfLostWAL(); f.mayMend() {
		rundir.Of(f.path).ForgetUnsaved()
	}
}

func (f *File) warnOfLostWAL() {
	if !f.lostWAL.warned.Swap(true) {
		f.warn("%s-wal was deleted while it had the last commits, which are lost: the database is as of an earlier one. "+
			"Never delete a -wal file", f.path)
	}
}
