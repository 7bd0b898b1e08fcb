//go:build hostd_release

package main

import (
	"context"
	"errors"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/dev/torture/orders"
)

// The release checks the fences of commits only.
const fencesThePool = false

var buildOptions []hostd.Option

func (*worker) enqueue(context.Context, orders.Order) error {
	return errors.New("the release has no queues")
}

func (*worker) workQueue(context.Context) error { return nil }
