package main

import (
	"maps"
	"math/rand/v2"
	"slices"
)

const sectorSize = 512

// disk replays a recording, and knows at each step what is safe. It promises only
// what POSIX does: a file's flush saves its bytes but not its name, and a
// directory's saves the names but no bytes.
type disk struct {
	files map[fileID]*file
	// names is the directory at its last flush, and relinks what happened to it since.
	names       map[string]fileID
	relinks     []event
	lastWritten fileID
}

// file is as it was at its last flush, and has the changes since.
type file struct {
	safe    contents
	pending []event
}

type contents struct {
	data       []byte
	attributes attributes
}

func newDisk() *disk { return &disk{files: map[fileID]*file{}, names: map[string]fileID{}} }

func (d *disk) file(id fileID) *file {
	if d.files[id] == nil {
		d.files[id] = &file{}
	}
	return d.files[id]
}

func (d *disk) apply(e event) {
	switch {
	case e.kind == wrote || e.kind == truncated || e.kind == labelled:
		f := d.file(e.file)
		f.pending, d.lastWritten = append(f.pending, e), e.file
	case e.kind == relinked:
		d.relinks = append(d.relinks, e)
	case e.kind == flushed && e.part == directoryPart:
		relink(d.names, d.relinks)
		d.relinks = nil
	case e.kind == flushed:
		f := d.file(e.file)
		f.safe, f.pending = rewrite(f.safe, f.pending), nil
	}
}

// image returns what a power cut leaves now. survivors chooses among the
// unflushed changes of the directory, and then of each file.
func (d *disk) image(survivors func(pending []event) []event) image {
	names := maps.Clone(d.names)
	relink(names, survivors(d.relinks))
	left := image{}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		f := d.file(names[name])
		safe := contents{slices.Clone(f.safe.data), f.safe.attributes}
		left[name] = imageFile{rewrite(safe, survivors(f.pending)), names[name], names[name] == d.lastWritten}
	}
	return left
}

func relink(names map[string]fileID, changes []event) {
	for _, e := range changes {
		maps.Copy(names, e.links)
	}
	maps.DeleteFunc(names, func(_ string, id fileID) bool { return id == 0 })
}

func rewrite(c contents, changes []event) contents {
	for _, e := range changes {
		if e.kind == labelled {
			c.attributes = e.attributes
			continue
		}
		end := int(e.offset) + len(e.data)
		if end > len(c.data) {
			c.data = append(c.data, make([]byte, end-len(c.data))...)
		}
		if e.kind == truncated {
			c.data = c.data[:end]
		}
		copy(c.data[e.offset:], e.data)
	}
	return c
}

// damage is what a cut does to the changes that were not flushed.
type damage string

const (
	dropped   damage = "all dropped"
	cutShort  damage = "kept in order up to a sector"
	reordered damage = "some kept and earlier ones dropped"
	torn      damage = "torn by sector, in any order"
)

var damages = []damage{dropped, cutShort, reordered, torn}

func (d damage) survivors(random *rand.Rand, pending []event) []event {
	if d == dropped {
		return nil
	}
	if d != reordered {
		pending = bySector(pending)
	}
	if d == cutShort {
		return pending[:random.IntN(len(pending)+1)]
	}
	// One lost sector among many is as telling as many.
	loss := []float64{0.5, 0.1, 1 / float64(len(pending)+1)}[random.IntN(3)]
	return slices.DeleteFunc(slices.Clone(pending), func(event) bool { return random.Float64() < loss })
}

// bySector splits each write at the borders of sectors.
func bySector(changes []event) (pieces []event) {
	for _, e := range changes {
		for room := sectorSize - int(e.offset%sectorSize); len(e.data) > room; room = sectorSize {
			head := e
			head.data = e.data[:room]
			pieces = append(pieces, head)
			e.offset, e.data = e.offset+int64(room), e.data[room:]
		}
		pieces = append(pieces, e)
	}
	return pieces
}
