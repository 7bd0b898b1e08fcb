package doctor

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/dbfiles"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/system"
)

// files loads the file, and reports on whether it goes with its WAL and who may
// write the two. If they could be opened, it passes on what loading found in them.
func (d *diagnosis) files(ctx context.Context, file *adapter.File) (opened bool, err error) {
	files := dbfiles.Look(file.Path())
	before, forbidden := len(*d), cmp.Or(files.Obstacle(), files.OwnerLockedOut())
	file.SetPolicy(adapter.Policy{
		UnsafeFilesystem: adapter.UnsafeFilesystemAllowed(), HandsOff: true,
		Warn: func(message string) { d.add("files", false, "restore a backup if those commits matter", "%s", message) },
	})
	const patience = 3 * time.Second // members let go of a lost file within one
	loading, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err = file.Load(loading, false)

	obstacle, refused := errors.AsType[*dbfiles.Obstacle](err)
	timedOut := errors.Is(err, protocol.ErrTimeout)
	switch {
	case refused && system.Readable(file.Path()):
		d.add("files", false, obstacle.Remedy, "%s", obstacle.Cause)
	case timedOut:
		d.add("files", false, "let the process that has it open end", "%v", err)
	}
	for _, path := range files.Aside() {
		d.add("files", false, "open the old database with hostd, wherever it now is, or delete this file",
			"%s has the last commits of a database that was at this path", path)
	}
	if len(*d) == before {
		d.add("files", true, "", "the database, its -wal and its -shm go together")
	}

	if obstacle := cmp.Or(file.Obstacle(), forbidden); obstacle != nil {
		d.add("permissions", false, obstacle.Remedy, "%s", obstacle.Cause)
	} else {
		d.add("permissions", true, "", "this user may read and write")
	}
	return !refused && !timedOut, err
}
