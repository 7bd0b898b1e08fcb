//go:build !linux

package main

import (
	"errors"
	"fmt"
	"os"
)

func record(plan) ([]event, error) {
	return nil, fmt.Errorf("%w: recording needs Linux's ptrace", errors.ErrUnsupported)
}

func wasKilled(*os.ProcessState) bool { return false }
