//go:build hostd_release

package main

import "github.com/hostd/hostd"

// The release checks the fences of commits only.
const fencesThePool = false

var buildOptions []hostd.Option
