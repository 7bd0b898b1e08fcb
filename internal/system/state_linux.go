package system

import (
	"time"

	"golang.org/x/sys/unix"
)

// StateOf returns the state of the file at path. On a file that is flushed
// often, prefer [Identify].
func StateOf(path string) FileState {
	var x unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &x) != nil { // older sandboxes forbid statx
		return stateByStat(path)
	}
	at := func(t unix.StatxTimestamp) time.Time { return time.Unix(t.Sec, int64(t.Nsec)) }
	state := FileState{
		ID:      FileID{unix.Mkdev(x.Dev_major, x.Dev_minor), x.Ino},
		Written: at(x.Mtime), Changed: at(x.Ctime), Size: int64(x.Size), Links: int(x.Nlink),
	}
	if x.Mask&unix.STATX_BTIME != 0 {
		state.Born = at(x.Btime)
	}
	return state
}
