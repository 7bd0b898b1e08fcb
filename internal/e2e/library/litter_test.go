package library

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

func lockFiles(t *testing.T, g *hostdtest.Group, prefix string) []string {
	return must(filepath.Glob(filepath.Join(g.Path+"-hostd", "locks", prefix+"*")))(t)
}

// leaveLockFile leaves a file as a process would that was killed an hour ago.
func leaveLockFile(t *testing.T, g *hostdtest.Group, name string) {
	path, then := filepath.Join(g.Path+"-hostd", "locks", name+".lock"), time.Now().Add(-time.Hour)
	check(t, os.WriteFile(path, nil, 0o644))
	check(t, os.Chtimes(path, then, then))
}

func countRows(t *testing.T, db *hostd.DB, from string) (n int) {
	check(t, db.SQL().QueryRowContext(t.Context(), "SELECT count(*) FROM "+from).Scan(&n))
	return n
}

func TestTheFilesOfFreeLocksAreRemovedAndHeldOnesStay(t *testing.T) {
	g := hostdtest.New(t)
	db, other := g.Open(), g.Open()
	held := []*hostd.Lock{must(other.TryLock("Held", hostd.Exclusive))(t), must(other.TryLock("shared", hostd.Shared))(t)}
	for i := range 100 {
		check(t, must(db.Lock(t.Context(), fmt.Sprint("Job ", i), hostd.LockMode(i%2)))(t).Unlock())
	}
	if files := lockFiles(t, g, "named-"); len(files) > 32 || held[0].Lost() || held[1].Lost() {
		t.Errorf("there are %d files, and the held locks are lost: %v, %v", len(files), held[0].Lost(), held[1].Lost())
	}
}

func TestASweepLetsNoTwoHoldALockAndRefusesNoFreeOne(t *testing.T) {
	g := hostdtest.New(t)
	var holders atomic.Int32
	var running sync.WaitGroup
	for member := range 4 {
		db := g.Open()
		running.Go(func() {
			for i := range 200 {
				for _, name := range []string{fmt.Sprint(member, "-", i), "shared"} {
					lock, err := db.TryLock(name, hostd.Shared)
					if err != nil {
						t.Error(err)
						return
					}
					_ = lock.Unlock()
				}
				lock, err := db.Lock(t.Context(), "one", hostd.Exclusive)
				if err != nil || holders.Add(1) != 1 || lock.Lost() {
					t.Errorf("the lock has %d holders: %v", holders.Load(), err)
					return
				}
				holders.Add(-1)
				_ = lock.Unlock()
			}
		})
	}
	running.Wait()
}

func TestFinishedRolesAreRetiredAndTheirTermsGoOn(t *testing.T) {
	g := hostdtest.New(t)
	db := g.Open(hostd.WithSettings(hostd.Settings{Durability: hostd.Normal}))
	lead := func(role string) (won int64) {
		check(t, db.Lead(t.Context(), role, func(_ context.Context, term int64) error { won = term; return nil }))
		return won
	}
	check(t, db.Lead(t.Context(), "held", func(ctx context.Context, _ int64) error {
		leaveLockFile(t, g, "role-killed-1-job_x")
		for i := range 80 {
			lead(strconv.Itoa(i))
		}
		files, unretired := lockFiles(t, g, "role-"), countRows(t, db, "hostd_terms WHERE member != ''")
		if len(files) > 24 || unretired > 24 || len(lockFiles(t, g, "role-killed")) > 0 {
			t.Errorf("Status reads %d terms, and the lock files are %v", unretired, files)
		}
		if roles := must(db.Status(ctx))(t).Roles; len(roles) != 1 || roles[0].Name != "held" {
			t.Errorf("the roles are %+v", roles)
		}
		_, err := rows(db, "c").Put(ctx, "k", raw(`{}`))
		return err
	}))
	wantJSON(t, lead("0"), "2")
}

func TestAListenerRemovesTheFilesOfThoseThatWereKilled(t *testing.T) {
	g := hostdtest.New(t)
	db := g.Open()
	must(db.Status(t.Context()))(t)
	leaveLockFile(t, g, "audience-1-1")
	_ = must(db.Listen(t.Context(), "news"))(t)
	if files := lockFiles(t, g, "audience-"); len(files) != 1 {
		t.Errorf("the files are %v", files)
	}
}
