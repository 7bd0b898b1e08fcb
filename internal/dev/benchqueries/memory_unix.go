//go:build unix

package main

import (
	"os"
	"runtime"
	"syscall"
)

// peakMemory is the most bytes that a process had resident.
func peakMemory(exited *os.ProcessState) int64 {
	peak := exited.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "darwin" { // the others count KiB
		return peak
	}
	return peak * 1024
}
