//go:build unix

package system

import (
	"math"
	"syscall"
)

// DataLimit returns the bytes of data that this process may have, if it has a limit.
func DataLimit() (bytes int64, limited bool) {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_DATA, &limit) != nil || limit.Cur >= math.MaxInt64 {
		return 0, false
	}
	return int64(limit.Cur), true
}
