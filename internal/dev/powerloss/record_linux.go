package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// record carries out a plan in a new directory, and returns what that asked of the disk.
func record(p plan) (events []event, err error) {
	root, err := os.MkdirTemp("", "hostd-powerloss-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(root)) }()
	resolved, err := filepath.EvalSymlinks(root)
	if err != nil {
		return nil, err
	}
	p.Dir, p.Promises = filepath.Join(resolved, "disk"), filepath.Join(resolved, "promises")
	cmd, err := task{Plan: p}.command()
	if err := errors.Join(err, os.Mkdir(p.Dir, 0o700)); err != nil {
		return nil, err
	}
	r := &recorder{plan: p, random: rand.New(rand.NewPCG(p.Seed, 2)), byInode: map[uint64]knownFile{}, attributes: map[fileID]attributes{}}
	if err := trace(cmd, r); err != nil {
		return nil, err
	}
	return r.events, r.checkComplete()
}

func wasKilled(state *os.ProcessState) bool {
	return state.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL
}

// recorder turns system calls into events. It records the plain files of one
// directory: the runtime directory in it holds nothing that must survive.
type recorder struct {
	plan   plan
	random *rand.Rand
	events []event
	// names is the directory as it is now. byInode also has the files that have left it.
	names      map[string]fileID
	byInode    map[uint64]knownFile
	lastFile   fileID
	attributes map[fileID]attributes
}

type knownFile struct {
	id   fileID
	part part
}

// A process is killed before one flush in killOdds. The -shm, which changes by
// no system call, is written back at one in writeBackOdds.
const killOdds, writeBackOdds = 25, 16

func isFlush(c call) bool { return c.number == unix.SYS_FSYNC || c.number == unix.SYS_FDATASYNC }

func mayRelink(c call) bool {
	// Only amd64 has open, rename, creat, link and unlink, and its renameat is not that of arm64.
	older := map[string][]uint64{"amd64": {2, 82, 85, 86, 87, 264}, "arm64": {38}}
	switch c.number {
	case unix.SYS_OPENAT:
		return c.args[2]&unix.O_CREAT != 0
	case unix.SYS_UNLINKAT, unix.SYS_LINKAT, unix.SYS_RENAMEAT2:
		return true
	}
	return slices.Contains(older[runtime.GOARCH], c.number)
}

// descriptor is the link to the file that is the call's first argument.
func (c call) descriptor() string { return fmt.Sprintf("/proc/%d/fd/%d", c.thread, c.args[0]) }

func (r *recorder) wants(c call) bool {
	if isFlush(c) || c.number == unix.SYS_WRITE || c.number == unix.SYS_PWRITE64 || c.number == unix.SYS_FTRUNCATE {
		path, _ := os.Readlink(c.descriptor())
		return path == r.plan.Promises || path == r.plan.Dir || filepath.Dir(path) == r.plan.Dir
	}
	return mayRelink(c) || setsAttribute(c)
}

func (r *recorder) before(c call) (kill bool) {
	if !isFlush(c) || r.random.IntN(killOdds) > 0 {
		return false
	}
	file, err := r.fileOf(c)
	if err == nil { // or else it has been killed already
		r.events = append(r.events, event{kind: killed, part: file.part})
	}
	return err == nil
}

func (r *recorder) after(c call, result int64) error {
	if mayRelink(c) {
		return r.list()
	}
	if setsAttribute(c) {
		return r.listAttributes()
	}
	if path, _ := os.Readlink(c.descriptor()); path == r.plan.Promises {
		e := event{kind: acknowledged}
		data, err := c.read(c.args[1], result)
		err = errors.Join(err, json.Unmarshal(data, &e.promise))
		r.events = append(r.events, e)
		return err
	}
	file, err := r.fileOf(c)
	if err != nil {
		return err
	}
	e := event{kind: wrote, file: file.id, part: file.part}
	switch c.number {
	case unix.SYS_FTRUNCATE:
		e.kind, e.offset = truncated, int64(c.args[1])
	case unix.SYS_PWRITE64:
		e.offset = int64(c.args[3])
		e.data, err = c.read(c.args[1], result)
	case unix.SYS_WRITE:
		if e.offset, err = c.position(); err == nil {
			e.offset -= result
			e.data, err = c.read(c.args[1], result)
		}
	default:
		e.kind = flushed
		r.writeBack()
	}
	r.events = append(r.events, e)
	return err
}

func (c call) position() (offset int64, err error) {
	info, err := os.ReadFile(fmt.Sprintf("/proc/%d/fdinfo/%d", c.thread, c.args[0]))
	if err == nil {
		_, err = fmt.Sscanf(string(info), "pos: %d", &offset)
	}
	return offset, err
}

func (r *recorder) fileOf(c call) (knownFile, error) {
	info, err := os.Stat(c.descriptor())
	if err != nil || info.IsDir() {
		return knownFile{part: directoryPart}, err
	}
	file, known := r.byInode[inodeOf(info)]
	if !known {
		return file, fmt.Errorf("the recorder missed the creation of inode %d", inodeOf(info))
	}
	return file, nil
}

func inodeOf(info os.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

// writeBack now and then leaves a stale index of the WAL for the disk to keep.
func (r *recorder) writeBack() {
	if r.random.IntN(writeBackOdds) > 0 {
		return
	}
	if data, err := os.ReadFile(filepath.Join(r.plan.Dir, shmName)); err == nil {
		r.events = append(r.events, event{kind: wrote, file: r.names[shmName], part: shmPart, data: data})
	}
}

// list records how the directory has changed, which spares reading the paths of calls.
func (r *recorder) list() error {
	entries, err := os.ReadDir(r.plan.Dir)
	if err != nil {
		return err
	}
	present, now, links := slices.Collect(maps.Values(r.names)), map[string]fileID{}, map[string]fileID{}
	for _, entry := range entries {
		if !entry.Type().IsRegular() {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		name, file := entry.Name(), r.byInode[inodeOf(info)]
		if !slices.Contains(present, file.id) { // a new file, though perhaps with an old inode
			r.lastFile++
			file.id = r.lastFile
		}
		r.byInode[inodeOf(info)] = knownFile{file.id, partOf(name)}
		if now[name] = file.id; r.names[name] != file.id {
			links[name] = file.id
		}
	}
	for name := range r.names {
		if now[name] == 0 {
			links[name] = 0
		}
	}
	if r.names = now; len(links) > 0 {
		r.events = append(r.events, event{kind: relinked, part: directoryPart, links: links})
	}
	return nil
}

// checkComplete wants the events, with none lost, to give the real directory.
func (r *recorder) checkComplete() error {
	d := newDisk()
	for _, e := range r.events {
		d.apply(e)
	}
	replayed := d.image(func(pending []event) []event { return pending })
	if err := r.list(); err != nil {
		return err
	}
	if len(replayed) != len(r.names) {
		return fmt.Errorf("the recording leaves %d files, and the directory has %d", len(replayed), len(r.names))
	}
	for name := range r.names {
		data, err := os.ReadFile(filepath.Join(r.plan.Dir, name))
		if err != nil {
			return err
		}
		if partOf(name) != shmPart && !bytes.Equal(data, replayed[name].data) {
			return fmt.Errorf("%s was changed by a system call that the recorder does not know", name)
		}
	}
	return nil
}
