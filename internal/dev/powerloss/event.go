package main

import "strings"

// The names in the recorded directory.
const (
	databaseName = "x.db"
	shmName      = databaseName + "-shm"
	backupPrefix = "backup-"
)

// fileID tells files apart as inodes do, but is never used again. 0 is no file.
type fileID int

type eventKind string

const (
	wrote     eventKind = "write to"
	truncated eventKind = "truncation of"
	labelled  eventKind = "attributes set on"
	flushed   eventKind = "flush of"
	relinked  eventKind = "change to" // the directory: a creation, a rename or an unlink
	// killed is the death of a process that had written, and was about to flush.
	killed       eventKind = "kill before a flush of"
	acknowledged eventKind = "acknowledgement of"
)

// event is one step of a recording. Steps do not overlap.
type event struct {
	kind eventKind
	part part
	// file is 0 where the event is the directory's.
	file fileID
	// offset is where a write starts, or a truncation's size.
	offset int64
	data   []byte
	// attributes are all that the file has from now on.
	attributes attributes
	// links has the new file of each name that changed. They change together.
	links   map[string]fileID
	promise promise
}

// class groups the events that are alike.
func (e event) class() string {
	if e.kind == acknowledged {
		return string(e.kind) + " " + string(e.promise.Way)
	}
	return string(e.kind) + " " + string(e.part)
}

// part says what a file is for.
type part string

const (
	databasePart  part = "database"
	walPart       part = "wal"
	shmPart       part = "shm"
	journalPart   part = "journal"
	directoryPart part = "directory"
	otherPart     part = "another file" // a backup, or one in the making
)

func partOf(name string) part {
	switch suffix, ours := strings.CutPrefix(name, databaseName); {
	case name == databaseName:
		return databasePart
	case ours && (suffix == "-wal" || suffix == "-shm" || suffix == "-journal"):
		return part(suffix[1:])
	}
	return otherPart
}
