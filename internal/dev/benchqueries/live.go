package main

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/hostd/hostd"
)

// reportLive prints what large live queries, and many of them, cost.
func reportLive(ctx context.Context, path string) error {
	db, err := hostd.Open(ctx, path)
	if err != nil {
		return err
	}
	defer db.Close()
	c := hostd.NewCollection[json.RawMessage](db, "cities")
	if err := reportWhole(ctx, c); err != nil {
		return err
	}
	for _, others := range []int{0, 1000} {
		took, err := besideOthers(ctx, c, others)
		if err != nil {
			return err
		}
		fmt.Printf("commit to diff, beside %d live queries on the collection that it does not change: %s\n", others, brief(took))
	}
	return nil
}

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapInuse)
}

// medianToDiff times commits that move a row, each until its diff has arrived.
func medianToDiff(ctx context.Context, c *cities, next func() (hostd.Update[json.RawMessage], error, bool)) (time.Duration, error) {
	var samples []time.Duration
	for i := range rounds {
		start := time.Now()
		_, err := c.Put(ctx, "visitor", fmt.Appendf(nil, `{"name":"%c","country":"none"}`, "AZ"[i%2]))
		if err == nil {
			_, err, _ = next()
		}
		if err != nil {
			return 0, err
		}
		samples = append(samples, time.Since(start))
	}
	slices.Sort(samples)
	return samples[rounds/2], nil
}

func reportWhole(ctx context.Context, c *cities) error {
	before := heapInUse()
	next, stop := iter.Pull2(c.Live(ctx, hostd.Query{OrderBy: "name"}))
	defer stop()
	first, err, _ := next()
	if err != nil {
		return err
	}
	rows, size := len(first.Rows), 0
	for _, row := range first.Rows {
		size += len(row.Key) + len(row.Value)
	}
	took, err := medianToDiff(ctx, c, next)
	fmt.Printf("\na live query of all %d rows, whose keys and JSON are %d MB: commit to diff %s, heap %d MB\n", rows, size/1e6, brief(took), (heapInUse()-before)/1e6)
	return err
}

func besideOthers(ctx context.Context, c *cities, others int) (time.Duration, error) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	for i := range others {
		next, stop := iter.Pull2(c.Live(ctx, hostd.Query{Where: "country = ?", Args: []any{fmt.Sprint(i)}}))
		if _, err, _ := next(); err != nil {
			stop()
			return 0, err
		}
		running.Go(func() { _, _, _ = next(); stop() }) // until ctx ends
	}
	next, stop := iter.Pull2(c.Live(ctx, hostd.Query{Where: "country = 'none'"}))
	defer stop()
	if _, err, _ := next(); err != nil {
		return 0, err
	}
	return medianToDiff(ctx, c, next)
}
