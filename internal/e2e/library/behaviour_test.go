package library

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

// These tests are the behaviour suite: each runs as leader, follower and direct
// member, and wants the same results and the same errors, to the letter.

func wantMessage(t *testing.T, err, kind error, message string) {
	t.Helper()
	wantError(t, err, kind)
	if e, ok := errors.AsType[*hostd.Error](err); !ok || e.Message != message {
		t.Errorf("got the error %q, want %q", err, message)
	}
}

func TestOpsDoWhatTheySay(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		ctx, c := t.Context(), rows(db, "c\x00'\"é")
		const key = "k\x00'; --😀"
		must(c.Put(ctx, key, raw(`{ "z": 1.10, "big": 123456789012345678901234567890, "s": "<\u00e9\u0000>" }`)))(t)
		must(c.Patch(ctx, key, map[string]any{"z": nil, "new": "&"}))(t)
		wantJSON(t, must(c.Incr(ctx, key, "n", 5))(t).Results, `[5]`)
		must(db.Commit(ctx, []hostd.Op{hostd.SetRowMeta(c.Name(), key, "mine"), hostd.SetMeta(c.Name(), "cursor", 7)}))(t)
		wantJSON(t, must(c.Get(ctx, key))(t), `{"key":"k\u0000'; --😀","value":{"z":null,"big":123456789012345678901234567890,"s":"<\u00e9\u0000>","new":"&","n":5},"version":4,"meta":"mine"}`)

		must(c.Put(ctx, key, raw(`{}`)))(t)
		wantJSON(t, must(c.Get(ctx, key))(t).Meta, `"mine"`)
		must(c.Patch(ctx, "made", raw(`{"a":1}`)))(t)
		must(c.Delete(ctx, key))(t)
		if receipt := must(c.Delete(ctx, key))(t); receipt.Version != 8 {
			t.Errorf("deleting nothing took version %d, want 8", receipt.Version)
		}
		for row, err := range c.All(ctx) {
			check(t, err)
			wantJSON(t, row, `{"key":"made","value":{"a":1},"version":6}`)
		}
		must(c.Truncate(ctx))(t)
		_, err := c.Get(ctx, "made")
		wantError(t, err, hostd.ErrNotFound)
		wantJSON(t, must(c.Meta(ctx))(t), `{"cursor":7}`)
		must(db.Commit(ctx, []hostd.Op{hostd.SetMeta(c.Name(), "cursor", nil)}))(t)
		wantJSON(t, must(db.Collections(ctx))(t), `[]`)
	})
}

func TestRejectionsWriteNothing(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		ctx, c := t.Context(), rows(db, "c")
		must(c.Insert(ctx, "k", raw(`{"s":"text"}`), hostd.IfVersion(0)))(t)

		_, err := c.Insert(ctx, "k", raw(`{}`))
		wantMessage(t, err, hostd.ErrConflict, `row "k" already exists in "c"`)
		_, err = c.Delete(ctx, "k", hostd.IfVersion(7))
		wantMessage(t, err, hostd.ErrVersion, `row "k" in "c" is at version 1, not 7`)
		_, err = c.Put(ctx, "k", raw(`{}`), hostd.IfVersion(0))
		wantMessage(t, err, hostd.ErrVersion, `row "k" in "c" exists, at version 1, but was expected not to`)
		_, err = c.Incr(ctx, "k", "s", 1)
		wantMessage(t, err, hostd.ErrConflict, `field "s" holds "text", not a number within int64`)
		_, err = db.Commit(ctx, []hostd.Op{hostd.Put("other", "a", raw(`{}`)), hostd.Truncate("c"), hostd.SetRowMeta("c", "k", 1)})
		wantMessage(t, err, hostd.ErrNotFound, `op 3: there is no row "k" in "c"`)
		_, err = db.Commit(ctx, []hostd.Op{hostd.Put("c", "k", make(chan int))})
		wantError(t, err, hostd.ErrInvalid, "cannot be stored as JSON")
		cancelled, cancel := context.WithCancel(ctx)
		cancel()
		_, err = c.Delete(cancelled, "k")
		wantError(t, err, context.Canceled)

		wantJSON(t, must(db.Collections(ctx))(t), `[{"name":"c","rows":1}]`)
		wantJSON(t, must(db.Version(ctx))(t), `1`)
	})
}

func TestAnIDAppliesOnce(t *testing.T) {
	eachMode(t, func(t *testing.T, g *hostdtest.Group, db *hostd.DB) {
		ctx, other := t.Context(), g.Open(hostd.OneShot())
		ops := func(doc string) []hostd.Op {
			return []hostd.Op{hostd.Patch("c", "k", raw(doc)), hostd.Incr("c", "k", "n", 1)}
		}
		wantJSON(t, must(db.Commit(ctx, ops(`{"a":1,"b":2}`), hostd.WithID("x")))(t), `{"id":"x","version":1,"duplicate":false,"results":[null,1]}`)
		wantJSON(t, must(other.Commit(ctx, ops(`{"b": 2, "a": 1}`), hostd.WithID("x")))(t), `{"id":"x","version":1,"duplicate":true,"results":[null,1]}`)
		_, err := db.Commit(ctx, ops(`{"a":2}`), hostd.WithID("x"))
		wantMessage(t, err, hostd.ErrConflict, `the id "x" was used for other ops: give each commit its own`)
		wantJSON(t, must(db.Receipt(ctx, "x"))(t), `{"id":"x","version":1,"duplicate":false,"results":[null,1]}`)

		generated := must(db.Commit(ctx, ops(`{}`)))(t)
		if again := must(other.Commit(ctx, ops(`{}`), hostd.WithID(generated.ID)))(t); !again.Duplicate || again.Version != generated.Version {
			t.Errorf("a generated id sent again gave %+v, after %+v", again, generated)
		}

		// A rejection is the id's outcome too, even once its cause is gone.
		insert := []hostd.Op{hostd.Insert("c", "k", raw(`{}`))}
		_, err = db.Commit(ctx, insert, hostd.WithID("y"))
		wantError(t, err, hostd.ErrConflict)
		must(rows(db, "c").Delete(ctx, "k"))(t)
		_, err = db.Commit(ctx, insert, hostd.WithID("y"))
		wantError(t, err, hostd.ErrConflict, "already exists")
		_, err = db.Receipt(ctx, "y")
		wantError(t, err, hostd.ErrConflict, "already exists")
		_, err = db.Receipt(ctx, "z")
		wantError(t, err, hostd.ErrNotFound)
	})
}

func TestPipelinedCommitsKeepTheirOrderAroundBadOnes(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		const count = 5000 // more than may be in flight
		var sent []*hostd.Pending
		for i := range count {
			ops := []hostd.Op{hostd.Incr("c", "k", "n", 1)}
			if i%10 == 9 {
				ops = append(ops, hostd.Insert("c", "k", raw(`{}`)))
			}
			sent = append(sent, db.Send(t.Context(), ops))
		}
		good := 0
		for i, pending := range sent {
			receipt, err := pending.Wait()
			if i%10 == 9 {
				wantError(t, err, hostd.ErrConflict)
			} else if good++; err != nil || string(receipt.Results[0]) != fmt.Sprint(good) || receipt.Version != int64(good) {
				t.Fatalf("commit %d gave %+v, %v; want the sum and version %d", i, receipt, err, good)
			}
		}
	})
}

func TestUpdateLosesNoChange(t *testing.T) {
	type counter struct{ N int }
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		c := hostd.NewCollection[counter](db, "c")
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				for range 15 {
					if _, err := c.Update(t.Context(), "k", func(v *counter, _ bool) error { v.N++; return nil }); err != nil {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
		refusal := errors.New("no")
		_, err := c.Update(t.Context(), "k", func(v *counter, _ bool) error { v.N = 0; return refusal })
		wantError(t, err, refusal)
		wantJSON(t, must(c.Get(t.Context(), "k"))(t), `{"key":"k","value":{"N":60},"version":60}`)
	})
}

func TestWatchersHearEveryMember(t *testing.T) {
	eachMode(t, func(t *testing.T, g *hostdtest.Group, db *hostd.DB) {
		ctx := within(t, time.Minute)
		must(rows(db, "before").Put(ctx, "k", raw(`{}`)))(t)
		all, filtered := pull(t, db.Watch(ctx)), pull(t, db.Watch(ctx, hostd.InCollection("b")))
		for i, writer := range []*hostd.DB{db, g.Open(), g.Open(hostd.WithoutBus())} {
			must(writer.Commit(ctx, []hostd.Op{hostd.Incr("a", "k", "n", 1)}, hostd.WithID(fmt.Sprint("id", i))))(t)
			wantJSON(t, all(), fmt.Sprintf(`{"version":%d,"id":"id%d","changes":[{"collection":"a","key":"k","op":"put","value":{"n":%d}}]}`, i+2, i, i+1))
		}
		must(db.Commit(ctx, []hostd.Op{hostd.Delete("a", "none")}, hostd.WithID("nothing")))(t)
		wantJSON(t, all(), `{"version":5,"id":"nothing","changes":[]}`)
		must(db.Commit(ctx, []hostd.Op{hostd.Delete("a", "k"), hostd.Truncate("b"), hostd.SetMeta("b", "m", nil)}, hostd.WithID("mixed")))(t)
		wantJSON(t, filtered(), `{"version":6,"id":"mixed","changes":[{"collection":"b","op":"truncate"},{"collection":"b","name":"m","op":"meta","value":null}]}`)
	})
}

func TestAWatcherIsResetWhereTheLogDoesNotReach(t *testing.T) {
	eachMode(t, func(t *testing.T, g *hostdtest.Group, db *hostd.DB) {
		ctx := within(t, time.Minute)
		g.Open(hostd.OneShot(), hostd.WithSettings(hostd.Settings{LogCommits: 4}))
		for range 10 {
			must(rows(db, "c").Incr(ctx, "k", "n", 1))(t)
		}
		versions := func(since int64) (got []string) {
			for commit, err := range db.Changes(ctx, since) {
				check(t, err)
				got = append(got, fmt.Sprint(commit.Version, commit.Reset))
			}
			return got
		}
		wantJSON(t, versions(6), `["7 false","8 false","9 false","10 false"]`)
		wantJSON(t, versions(5), `["10 true"]`)
		wantJSON(t, versions(10), `null`)
		var watchers []func() hostd.Commit
		for _, options := range [][]hostd.WatchOption{{hostd.Since(1)}, {hostd.Since(11)}, {hostd.Since(9), hostd.InDatabase("another")}} {
			next := pull(t, db.Watch(ctx, options...))
			wantJSON(t, next(), `{"reset":true,"version":10}`)
			watchers = append(watchers, next)
		}
		must(rows(db, "c").Delete(ctx, "k"))(t)
		for _, next := range watchers {
			wantJSON(t, next().Version, `11`)
		}
	})
}

func TestALargeDocumentTravelsWhole(t *testing.T) {
	eachMode(t, func(t *testing.T, g *hostdtest.Group, db *hostd.DB) {
		ctx := within(t, time.Minute)
		next := pull(t, g.Open(hostd.ReadOnly()).Watch(ctx))
		doc := raw(`{"a":"` + strings.Repeat("x", 1<<20) + `"}`)
		must(rows(db, "c").Put(ctx, "k", doc))(t)
		if got := next().Changes[0].Value; string(got) != string(doc) {
			t.Errorf("the watcher got %d bytes of %d", len(got), len(doc))
		}
	})
}

func TestLimitsAreExact(t *testing.T) {
	db := hostdtest.New(t).Open()
	doc := func(size int) raw { return raw(`{"a":"` + strings.Repeat("x", size-8) + `"}`) }
	must(rows(db, "c").Put(t.Context(), "k", doc(16<<20)))(t)
	_, err := rows(db, "c").Patch(t.Context(), "k", raw(`{"b":1}`))
	wantError(t, err, hostd.ErrInvalid, "16 MiB")
	wantError(t, hostd.Validate([]hostd.Op{hostd.Put("c", "k", doc(16<<20+1))}), hostd.ErrInvalid, "16 MiB")
	must(rows(db, "c").Delete(t.Context(), "k"))(t)
}

func TestCloseFinishesWhatIsInFlight(t *testing.T) {
	eachMode(t, func(t *testing.T, _ *hostdtest.Group, db *hostd.DB) {
		watching := db.Watch(t.Context(), hostd.InCollection("quiet"))
		var sent []*hostd.Pending
		for range 200 {
			sent = append(sent, db.Send(t.Context(), []hostd.Op{hostd.Incr("c", "k", "n", 1)}))
		}
		check(t, db.Close())
		for _, pending := range sent {
			must(pending.Wait())(t)
		}
		for _, err := range watching {
			wantError(t, err, hostd.ErrClosed)
		}
		_, err := rows(db, "c").Get(t.Context(), "k")
		wantError(t, err, hostd.ErrClosed)
		_, err = rows(db, "c").Delete(t.Context(), "k")
		wantError(t, err, hostd.ErrClosed)
	})
}
