package main

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestEachDamageLeavesWhatItSays(t *testing.T) {
	sectors := func(letters string) (data []byte) {
		for _, letter := range letters {
			data = append(data, strings.Repeat(string(letter), sectorSize)...)
		}
		return data
	}
	d := newDisk()
	for _, e := range []event{
		{kind: relinked, links: map[string]fileID{"f": 1}},
		{kind: wrote, file: 1, data: sectors("---")},
		{kind: flushed, file: 1},
		{kind: flushed, part: directoryPart},
		{kind: wrote, file: 1, data: sectors("ab")},
		{kind: wrote, file: 1, offset: 2 * sectorSize, data: sectors("c")},
	} {
		d.apply(e)
	}
	for harm, want := range map[damage]string{
		dropped: "---", cutShort: "--- a-- ab- abc", reordered: "--- --c ab- abc", torn: "--- --c -b- -bc a-- a-c ab- abc",
	} {
		random, seen := rand.New(rand.NewPCG(1, 0)), map[string]bool{}
		for range 200 {
			data := d.image(func(pending []event) []event { return harm.survivors(random, pending) })["f"].data
			seen[string([]byte{data[0], data[sectorSize], data[2*sectorSize]})] = true
		}
		if got := strings.Join(slices.Sorted(maps.Keys(seen)), " "); got != want {
			t.Errorf("%s leaves %s, want %s", harm, got, want)
		}
	}
}

func TestOnlyTheDirectorysFlushSavesAName(t *testing.T) {
	d := newDisk()
	for _, step := range []struct {
		event
		want string
	}{
		{event{kind: relinked, links: map[string]fileID{"old": 1}}, ""},
		{event{kind: flushed, file: 1}, ""},
		{event{kind: flushed, part: directoryPart}, "old"},
		{event{kind: relinked, links: map[string]fileID{"old": 0, "new": 1}}, "old"},
		{event{kind: flushed, part: directoryPart}, "new"},
	} {
		d.apply(step.event)
		left := d.image(func([]event) []event { return nil })
		if got := strings.Join(slices.Sorted(maps.Keys(left)), " "); got != step.want {
			t.Fatalf("after %+v the disk has %q, want %q", step.event, got, step.want)
		}
	}
}
