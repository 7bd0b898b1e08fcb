package library

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

// idleLoader commits nothing, so that no fsync hides the cost of the bookkeeping.
type idleLoader struct{}

func (idleLoader) Run(context.Context, *hostd.Feed) error                  { return nil }
func (idleLoader) Load(context.Context, *hostd.Feed, hostd.Subset) error   { return nil }
func (idleLoader) Unload(context.Context, *hostd.Feed, hostd.Subset) error { return nil }

func holdDistinct(ctx context.Context, db *hostd.DB, member, leases int) error {
	for i := range leases {
		if _, err := rows(db, "items").Demand(ctx, hostd.Query{Where: "member = ? and n = ?", Args: []any{member, i}}); err != nil {
			return err
		}
	}
	return nil
}

// leaseHolder takes its number and how many leases to hold. Number 1 is the owner.
var leaseHolder = program("leaseHolder", func(ctx context.Context, db *hostd.DB, args []string) (err error) {
	member, _ := strconv.Atoi(args[0])
	leases, _ := strconv.Atoi(args[1])
	if member == 1 {
		_, err = rows(db, "items").RegisterSource(ctx, idleLoader{})
	}
	if err == nil {
		err = holdDistinct(ctx, db, member, leases)
	}
	fmt.Println(err)
	<-ctx.Done()
	return err
})

// The leader, the owner and the member that is timed are three processes. The
// two groups take turns, so that a busy machine slows both alike.
func BenchmarkOneMoreLease(b *testing.B) {
	const members, samples = 20, 2000
	sizes := []int{1000, 10_000}
	var timed []*hostd.Collection[raw]
	for _, leases := range sizes {
		g := hostdtest.New(b)
		var holders []*hostdtest.Process
		for member := range members - 1 {
			holders = append(holders, g.Spawn(hostdtest.Run(leaseHolder, strconv.Itoa(member), strconv.Itoa(leases/members))))
		}
		for _, holder := range holders {
			if line := holder.Line(); line != "<nil>" {
				b.Fatal(line)
			}
		}
		db := g.Open()
		check(b, holdDistinct(b.Context(), db, members, leases/members))
		if status := must(db.Status(b.Context()))(b); len(status.Members) != members || status.Sources[0].Wanted != leases {
			b.Fatalf("%d members hold %d leases", len(status.Members), status.Sources[0].Wanted)
		}
		timed = append(timed, rows(db, "items"))
	}
	took := make([][]time.Duration, len(sizes))
	for b.Loop() {
		for n := range samples {
			for i, items := range timed {
				began := time.Now()
				lease := must(items.Demand(b.Context(), hostd.Query{Where: "extra = ?", Args: []any{n}}))(b)
				took[i] = append(took[i], time.Since(began))
				lease.Release()
			}
		}
	}
	var medians, means []float64
	for i, all := range took {
		slices.Sort(all)
		var sum time.Duration
		for _, d := range all {
			sum += d
		}
		medians, means = append(medians, all[len(all)/2].Seconds()*1e6), append(means, sum.Seconds()/float64(len(all)))
		b.ReportMetric(medians[i], fmt.Sprintf("median-µs-at-%d", sizes[i]))
	}
	b.ReportMetric(medians[1]/medians[0], "ratio-of-medians")
	b.ReportMetric(means[1]/means[0], "ratio-of-means")
	b.ReportMetric(0, "ns/op")
}
