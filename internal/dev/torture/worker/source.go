package main

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/dev/torture/orders"
)

func (w *worker) offerSource(ctx context.Context) error {
	registration, err := hostd.NewCollection[orders.Register](w.db, orders.Counted).RegisterSource(context.WithoutCancel(ctx), counter{})
	if err != nil {
		return err
	}
	defer registration.Close()
	context.AfterFunc(ctx, registration.Close)
	return registration.Wait()
}

// counter counts on from its cursor, so a stale cursor or a deposed owner shows as
// a number that comes twice. It also loads any row whose key is a number.
type counter struct{}

func (counter) Run(ctx context.Context, feed *hostd.Feed) error {
	var n int64
	if cursor := feed.Cursor(); cursor != nil {
		if err := json.Unmarshal(cursor, &n); err != nil {
			return err
		}
	}
	for feed.Ready(); ; time.Sleep(pace) {
		n++
		if err := feed.Commit(ctx, hostd.Put(orders.Counted, orders.CountKey, orders.Register{Tag: n}), feed.SetCursor(n)); err != nil {
			return err
		}
	}
}

func (counter) Load(ctx context.Context, feed *hostd.Feed, subset hostd.Subset) error {
	tag, err := strconv.ParseInt(subset.Key, 10, 64)
	if err != nil {
		return err
	}
	return feed.Commit(ctx, hostd.Put(orders.Counted, subset.Key, orders.Register{Tag: tag}))
}

func (counter) Unload(context.Context, *hostd.Feed, hostd.Subset) error { return nil }
