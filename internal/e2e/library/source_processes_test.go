package library

import (
	"context"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
	"github.com/hostd/hostd/internal/member"
)

const groupA = "group = 'a' and n > 1"

func sourceStatus(t *testing.T, db *hostd.DB) hostd.SourceStatus {
	t.Helper()
	return must(db.Status(t.Context()))(t).Sources[0]
}

// awaitHolders waits until the owner counts so many members for groupA.
func awaitHolders(t *testing.T, db *hostd.DB, n int) {
	t.Helper()
	for ctx := within(t, 20*time.Second); ; time.Sleep(time.Millisecond) { // the status has no event
		for _, d := range sourceStatus(t, db).Demand {
			if d.Kind == "subset" && d.State == "loaded" && len(d.Members) == n {
				return
			}
		}
		check(t, ctx.Err())
	}
}

func TestFiveMembersShareOneConnectionAndOneSubscription(t *testing.T) {
	for name, leave := range map[string]func(*hostdtest.Process){
		"closes":    func(p *hostdtest.Process) { _ = p.Close() },
		"is killed": (*hostdtest.Process).Kill,
	} {
		t.Run("until the last holder "+name, func(t *testing.T) {
			g, server := hostdtest.New(t), newMockServer(t)
			owner := spawnWindow(t, g, server.address())
			server.await(mockCounts{Connects: 1, Open: 1})
			var holders []*hostdtest.Process
			for _, where := range []string{groupA, "n > 1 and group = 'a'", "1 < n and 'a' = group", groupA} {
				holders = append(holders, spawnWindow(t, g, server.address(), where))
			}
			db := g.Open(hostd.ReadOnly())
			status := sourceStatus(t, db)
			if status.Owner.PID != owner.PID || status.Term != 1 || status.Wanted != 1 || len(status.Demand[0].Members) != 4 || status.Demand[0].What != groupA {
				t.Errorf("the status is %+v", status)
			}
			for i, holder := range holders {
				awaitHolders(t, db, 4-i)
				server.await(mockCounts{Connects: 1, Open: 1, Subscribes: 1, Active: 1})
				leave(holder)
			}
			server.await(mockCounts{Connects: 1, Open: 1, Subscribes: 1, Unsubscribes: 1})
		})
	}
}

func TestTheNextOwnerResumesFromTheCursorAndRestoresDemand(t *testing.T) {
	for _, leads := range []bool{false, true} {
		t.Run(map[bool]string{false: "the owner follows", true: "the owner leads"}[leads], func(t *testing.T) {
			g, server := hostdtest.New(t), newMockServer(t)
			if !leads {
				g.Spawn()
			}
			owner := spawnWindow(t, g, server.address(), "only = 'mine'")
			heir := spawnWindow(t, g, server.address(), groupA)
			db := g.Open()
			lease := must(rows(db, "items").Demand(t.Context(), hostd.Query{Where: groupA}))(t)
			server.emit(3)
			wantEvents(t, g, db, 3)
			owner.Kill()
			server.emit(2)
			awaitHolders(t, db, 2)
			wantEvents(t, g, db, 5)
			server.await(mockCounts{Connects: 2, Open: 1, Subscribes: 3, Active: 1})
			server.wantFollows(0, 3)
			if status := sourceStatus(t, db); status.Owner.PID != heir.PID || status.Term != 2 {
				t.Errorf("the status is %+v", status)
			}
			lease.Release()
			awaitHolders(t, db, 1)
		})
	}
}

func TestTheOwnerKeepsItsLoadsWhenTheLeaderIsLost(t *testing.T) {
	for name, lose := range map[string]func(*hostdtest.Process){"killed": (*hostdtest.Process).Kill, "frozen": (*hostdtest.Process).Stop} {
		t.Run(name, func(t *testing.T) {
			g, server := hostdtest.New(t), newMockServer(t)
			leader := g.Spawn(hostdtest.Run(window, "", "only = 'the leader'"))
			spawnWindow(t, g, server.address())
			leader.Line()
			holder, db := spawnWindow(t, g, "", groupA), g.Open()
			lose(leader)
			barrier(t, db, "x")
			server.await(mockCounts{Connects: 1, Open: 1, Subscribes: 3, Unsubscribes: 1, Active: 2})
			awaitHolders(t, db, 1)
			holder.Kill()
			server.await(mockCounts{Connects: 1, Open: 1, Subscribes: 3, Unsubscribes: 2, Active: 1})
		})
	}
}

func TestAThawedOwnerWritesNothingOverItsSuccessor(t *testing.T) {
	g, server := hostdtest.New(t), newMockServer(t)
	db := g.Open(member.WithRoleTimeout[hostd.Option](200 * time.Millisecond))
	must(db.Status(t.Context()))(t)
	old := spawnWindow(t, g, server.address())
	server.emit(1)
	wantEvents(t, g, db, 1)
	old.Stop()
	server.emit(1) // waits in the old owner's socket
	must(rows(db, "items").RegisterSource(t.Context(), &mockSource{address: server.address(), name: "heir"}))(t)
	server.emit(1)
	wantEvents(t, g, db, 3)
	old.Continue()
	old.Line()
	check(t, old.Close())
	wantEvents(t, g, db, 3)
	wantJSON(t, g.WaitRow("items", "2").Value, `{"by":"heir","event":2}`)
}

func TestAThawedOwnerPutsNoRowsBackAfterAReset(t *testing.T) {
	g, server := hostdtest.New(t), newMockServer(t)
	db := g.Open()
	must(db.Status(t.Context()))(t)
	old := spawnWindow(t, g, server.address())
	server.emit(1)
	wantEvents(t, g, db, 1)
	old.Stop()
	server.emit(1)
	items := rows(db, "items")
	must(items.RegisterSource(t.Context(), newFakeSource(), hostd.SourceSchema(1)))(t)
	old.Continue() // still within its term
	old.Line()
	must(items.DemandRow(t.Context(), "fresh"))(t)
	check(t, old.Close())
	wantJSON(t, must(items.Count(t.Context(), ""))(t), "1")
	wantJSON(t, must(items.Meta(t.Context()))(t)["cursor"], "null")
}

func TestCancellingDuringALoadLeavesNothingLoaded(t *testing.T) {
	g, server := hostdtest.New(t), newMockServer(t)
	spawnWindow(t, g, server.address())
	db := g.Open()
	ctx, cancel := context.WithCancel(t.Context())
	failed := make(chan error)
	go func() { _, err := rows(db, "items").DemandRow(ctx, "slow"); failed <- err }()
	server.await(mockCounts{Connects: 1, Open: 1, Subscribes: 1, Active: 1})
	cancel()
	wantError(t, <-failed, context.Canceled)
	server.await(mockCounts{Connects: 1, Open: 1, Subscribes: 1, Unsubscribes: 1})
	wantJSON(t, must(rows(db, "items").Count(t.Context(), ""))(t), "0")
}
