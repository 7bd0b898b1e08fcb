//go:build !hostd_release

package main

import (
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/member"
)

const fencesThePool = true

// A holder must be deposed within a stop, which lasts about a second.
var buildOptions = []hostd.Option{member.WithRoleTimeout[hostd.Option](400 * time.Millisecond)}
