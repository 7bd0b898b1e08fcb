package library

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

func padded(size int) raw { return raw(`{"a":"` + strings.Repeat("x", size) + `"}`) }

func TestASmallCommitOfHugeChangesAppliesAndResetsWatchers(t *testing.T) {
	g := hostdtest.New(t)
	g.Spawn()
	db, ctx := g.Open(), within(t, 2*time.Minute)
	must(rows(db, "c").Put(ctx, "k", padded(1<<20)))(t)
	next := pull(t, db.Watch(ctx))
	receipt := must(db.Commit(ctx, slices.Repeat([]hostd.Op{hostd.Incr("c", "k", "n", 1)}, 113)))(t)
	if heard := next(); !heard.Reset || heard.Version < receipt.Version {
		t.Fatalf("the watcher heard of version %d, with %d changes", heard.Version, len(heard.Changes))
	}
	wantJSON(t, must(db.Receipt(ctx, receipt.ID))(t).Results[112], "113")
	after := must(rows(db, "c").Incr(ctx, "k", "n", 1))(t)
	if heard := next(); heard.ID != after.ID || !strings.HasSuffix(string(heard.Changes[0].Value), `"n":114}`) {
		t.Errorf("then it heard of %s", heard.ID)
	}
}

func TestACommitThatWouldBuildAHugeValueIsRefusedByName(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		_, err := db.Commit(t.Context(), []hostd.Op{hostd.SQL(`SELECT zeroblob(3000000), zeroblob(3000000)`)})
		wantError(t, err, hostd.ErrInvalid, "4 MiB")
		joined := "concat(" + strings.Repeat("a, ", 99) + "a) = 'x'"
		must(rows(db, "c").Put(t.Context(), "small", padded(1)))(t)
		must(rows(db, "c").DeleteWhere(t.Context(), joined))(t)
		must(rows(db, "c").Put(t.Context(), "large", padded(1<<20)))(t)
		_, err = rows(db, "c").DeleteWhere(t.Context(), joined)
		wantError(t, err, hostd.ErrInvalid, "100 times", "64 MiB")
	})
}

func TestALargeCommitKeepsItsPlaceAmongThoseThatTheLeaderCommits(t *testing.T) {
	g := hostdtest.New(t)
	g.Spawn()
	db := g.Open()
	var sent []*hostd.Pending
	for _, size := range []int{1, 5 << 20, 1} {
		sent = append(sent, db.Send(t.Context(), []hostd.Op{hostd.Put("c", "k", padded(size))}))
	}
	for i, pending := range sent {
		wantJSON(t, must(pending.Wait())(t).Version, strconv.Itoa(i+1))
	}
}

func TestAMigrationAppliesEachOpAsItComesAndKeepsNone(t *testing.T) {
	db, ctx := hostdtest.New(t).Open(), within(t, 2*time.Minute)
	c := rows(db, "c")
	key := strings.Repeat("\x01", 1000) // which takes 6 KB in the log
	// puts yields one put again and again, and then the last op.
	puts := func(count int, last hostd.Op, failure error) func(context.Context, int64) iter.Seq2[hostd.Op, error] {
		return func(context.Context, int64) iter.Seq2[hostd.Op, error] {
			return func(yield func(hostd.Op, error) bool) {
				for i := 0; i < count && yield(hostd.Put("c", key, raw(`{}`)), nil); i++ {
					if i == count-1 {
						yield(last, failure)
					}
				}
			}
		}
	}
	failure := errors.New("the migration's own")
	_, err := c.MigrateEach(ctx, 1, puts(1, hostd.Op{}, failure))
	wantError(t, err, failure)
	_, err = c.MigrateEach(ctx, 1, puts(1, hostd.Insert("c", key, raw(`{}`)), nil))
	wantError(t, err, hostd.ErrConflict, "op 2")
	wantJSON(t, must(db.Collections(ctx))(t), "[]")

	next := pull(t, db.Watch(ctx))
	must(c.MigrateEach(ctx, 1, puts(5600, hostd.Put("c", "last", raw(`{}`)), nil)))(t)
	if heard := next(); !heard.Reset {
		t.Errorf("the log has all %d changes", len(heard.Changes))
	}
	wantJSON(t, []int64{must(c.Count(ctx, ""))(t), must(c.Schema(ctx))(t)}, "[2,1]")
}
