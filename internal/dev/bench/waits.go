package main

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hostd/hostd"
)

func printWorst(name string, waits []time.Duration, limit time.Duration) {
	worst := slices.Max(waits)
	fmt.Printf("| %s, worst of %d | | %s | | < %v | %s |\n", name, len(waits), span(worst), limit, verdict(worst < limit))
}

// frozen stops an idle leader, and times a write until another member has heard of it.
func (b *bench) frozen() {
	d := b.prepare(ours)
	var waits []time.Duration
	for range b.runs {
		leader := b.spawn(job{Database: d, Task: taskStay})
		writer, watcher := d.open(), d.open()
		next, stop := iter.Pull2(watcher.member.Watch(context.Background()))
		putAndHear := func() {
			writer.put("0")
			_, err, _ := next()
			check(err)
		}
		putAndHear()
		leader[0].suspend()
		time.Sleep(100 * time.Millisecond) // until it has stopped
		start := time.Now()
		putAndHear()
		waits = append(waits, time.Since(start))
		leader[0].resume()
		stop()
		writer.close()
		watcher.close()
		leader.stop()
	}
	printWorst("a write, and word of it, past a stopped leader", waits, time.Second)
}

// outsideWrite times how long live SQL takes to notice a plain client's write.
func (b *bench) outsideWrite() {
	d := b.prepare(database{Rows: plain.Rows, Tables: true})
	db := must(hostd.Open(context.Background(), d.Path))
	defer db.Close()
	d.Plain = true
	outsider := d.open()
	defer outsider.close()
	next, stop := iter.Pull2(db.LiveSQL(context.Background(), `SELECT value FROM docs WHERE key = '0'`))
	defer stop()
	var waits []time.Duration
	for i := range 4*b.runs + 1 {
		written := make(chan time.Time, 1)
		if i > 0 { // the first result needs no write
			time.AfterFunc(rand.N(200*time.Millisecond), func() { outsider.put("0"); written <- time.Now() })
		}
		_, err, _ := next()
		if check(err); i > 0 {
			waits = append(waits, time.Since(<-written))
		}
	}
	printWorst("SQL: a live query notices a plain client's write", waits, 250*time.Millisecond)
}
