package system

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Identify returns the id of the file at path, without opening it. It asks for
// no times: since Linux 6.13, a file whose times were read gets new ones at its
// next write, and then fsync must write the filesystem's journal too.
func Identify(path string) (FileID, error) {
	var st unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO, &st) != nil { // older sandboxes forbid statx
		return identifyByStat(path)
	}
	return FileID{unix.Mkdev(st.Dev_major, st.Dev_minor), st.Ino}, nil
}

// Describe looks a process up. One that cannot be seen has only its pid.
func Describe(pid int) Process {
	p := Process{PID: pid}
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	open, closed := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	if open >= 0 && closed > open && closed+2 < len(stat) {
		p.Command = string(stat[open+1 : closed])
		p.Stopped = stat[closed+2] == 'T' || stat[closed+2] == 't'
	}
	return p
}

// NoteHolder does nothing: Linux lists the holders of locks itself.
func NoteHolder(string) {}

// Holders lists the processes that hold any lock on the file.
func Holders(path string) []Process {
	return holders(path, func([]string) bool { return true })
}

// ByteHolders lists the processes that hold a POSIX write lock on one byte of
// the file. It does not open the file, which would drop this process's locks.
func ByteHolders(path string, offset int64) []Process {
	return holders(path, func(lock []string) bool {
		first, _ := strconv.ParseInt(lock[6], 10, 64)
		last, err := strconv.ParseInt(lock[7], 10, 64)
		return lock[1] != "FLOCK" && lock[3] == "WRITE" && first <= offset && (err != nil || offset <= last)
	})
}

// holders reads lines such as "1: POSIX ADVISORY WRITE 812 fe:00:5311 120 120".
func holders(path string, wanted func(lock []string) bool) []Process {
	id, err := Identify(path)
	if err != nil {
		return nil
	}
	locks, _ := os.ReadFile("/proc/locks")
	inode := fmt.Sprintf(":%d", id.Inode)
	device := fmt.Sprintf("%02x:%02x", unix.Major(id.Device), unix.Minor(id.Device))
	var found []Process
	for line := range strings.Lines(string(locks)) {
		lock := strings.Fields(line)
		if len(lock) != 8 || !strings.HasSuffix(lock[5], inode) || !wanted(lock) {
			continue
		}
		// On btrfs and overlayfs, stat gives an anonymous device and the list another.
		if lock[5] != device+inode && unix.Major(id.Device) != 0 {
			continue
		}
		pid, _ := strconv.Atoi(lock[4])
		if pid > 0 && !slices.ContainsFunc(found, func(p Process) bool { return p.PID == pid }) {
			found = append(found, Describe(pid))
		}
	}
	return found
}

// FlushData makes a file's contents durable, though perhaps not its times.
func FlushData(file *os.File) error {
	for {
		if err := unix.Fdatasync(int(file.Fd())); err == nil {
			return nil
		} else if !errors.Is(err, unix.EINTR) {
			return &os.PathError{Op: "flush", Path: file.Name(), Err: err}
		}
	}
}
