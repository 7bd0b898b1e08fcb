//go:build unix

package main

import (
	"time"

	"golang.org/x/sys/unix"
)

// now reads a clock that never steps back, and is the same in every process.
func now() time.Duration {
	var t unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &t); err != nil {
		panic(err)
	}
	return time.Duration(t.Nano())
}
