//go:build hostd_crash

package library

import (
	"strconv"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

func TestASourceGoesOnWhenTheLeaderDiesAroundItsCommit(t *testing.T) {
	for _, point := range []string{"before-commit", "after-commit"} {
		t.Run(point, func(t *testing.T) {
			const events = 20
			g, server := hostdtest.New(t), newMockServer(t)
			leader := g.Spawn(hostdtest.Env("HOSTD_CRASH=kill:" + point + ":10"))
			spawnWindow(t, g, server.address())
			db := g.Open()
			next := pull(t, rows(db, "items").Live(within(t, time.Minute), hostd.Query{Where: "event > 0", OrderBy: "event"}))
			shown := next().Rows
			g.WaitRow("items", "event > 0")
			if leader.Status().Mode != hostd.Leader {
				t.Fatal("the leader was lost before the events")
			}
			server.emit(events)
			if leader.Wait() == nil {
				t.Fatal("the leader was not killed")
			}
			for len(shown) < events {
				shown = next().Apply(shown)
				for i, row := range shown {
					if row.Key != strconv.Itoa(i+1) {
						t.Fatalf("the live query shows %s in place %d", row.Key, i+1)
					}
				}
			}
			wantEvents(t, g, db, events)
			barrier(t, db, "x")
			server.await(mockCounts{Connects: 1, Open: 1, Subscribes: 2, Active: 2})
		})
	}
}
