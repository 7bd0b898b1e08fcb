package replica_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
	"github.com/hostd/hostd/internal/dev/pgtest"
)

// syncAndWrite commits random ops until it is ended. Each commit also adds 1 to
// a row named after it, which so counts how often it was applied.
func syncAndWrite(ctx context.Context, db *hostd.DB, args []string) error {
	seed := must(strconv.ParseUint(args[1], 10, 64))
	random := rand.New(rand.NewPCG(seed, 0))
	ctx, stop := context.WithCancelCause(ctx)
	go func() { stop(db.Sync(ctx, config(args[0]))) }()
	for i := 0; ctx.Err() == nil; i++ {
		id, key := fmt.Sprintf("write-%d-%d", seed, i), fmt.Sprint("shared", random.IntN(4))
		value := map[string]string{fmt.Sprint("f", random.IntN(3)): id}
		guarded := hostd.Put("c", fmt.Sprint("guarded", i/8), value)
		row, _ := hostd.NewCollection[raw](db, "c").Get(ctx, guarded.Key) // a missing one has version 0
		guarded.IfVersion = &row.Version
		op := []hostd.Op{
			hostd.Incr("c", "total", "n", 1), hostd.Patch("c", key, value), hostd.Put("c", key, value), hostd.Delete("c", key),
			hostd.Insert("c", guarded.Key, value), guarded,
		}[random.IntN(6)]
		if op.Key == "total" {
			id += "-counted"
		}
		_, err := db.Commit(ctx, []hostd.Op{op, hostd.Incr("c", id, "n", 1)}, hostd.WithID(id))
		if err != nil && !errors.Is(err, hostd.ErrConflict) && ctx.Err() == nil {
			return err
		}
		time.Sleep(time.Duration(random.IntN(60)) * time.Millisecond) // the pace of the load
	}
	return context.Cause(ctx)
}

type site struct {
	machine
	proxy     *pgtest.Proxy
	processes []*hostdtest.Process
}

func TestThreeMachinesConvergeThroughKillsLostRepliesAndCrashes(t *testing.T) {
	postgres := pgtest.Start(t)
	t.Parallel()
	server := postgres.Database(t)
	seed := 0
	spawn := func(s *site) *hostdtest.Process {
		seed++
		return s.group.Spawn(hostdtest.Run("sync and write", s.proxy.URL, strconv.Itoa(seed)))
	}
	var sites []*site
	for range 3 {
		s := &site{machine: newMachine(t, hostd.OneShot()), proxy: server.Proxy(t)}
		s.once(server.URL())
		s.proxy.Set(pgtest.Down) // so that the first writes conflict
		s.processes = []*hostdtest.Process{spawn(s), spawn(s), spawn(s)}
		sites = append(sites, s)
	}
	write := func(s *site) { s.group.WaitVersion(must(s.Version(t.Context())) + 15) }
	advance := func(s *site) {
		from := must(s.SyncStatus(t.Context()))[0].Cursor
		s.await(func(now hostd.SyncStatus) bool { return now.Cursor > from && now.State == hostd.SyncLive })
	}
	for _, s := range sites {
		write(s)
		s.proxy.Set(pgtest.Up)
	}
	killOwner := func(s *site) {
		pid := owner(s.file())
		i := slices.IndexFunc(s.processes, func(p *hostdtest.Process) bool { return p.PID == pid })
		s.processes[i].Kill()
		s.processes[i] = spawn(s)
	}
	loseReply := func(s *site) {
		lost := s.proxy.Lost.Load()
		s.proxy.LoseReplies.Store(1)
		s.await(func(hostd.SyncStatus) bool { return s.proxy.Lost.Load() > lost })
	}
	faults := []func(*site){
		killOwner,
		loseReply,
		func(s *site) { loseReply(s); killOwner(s) },
		func(s *site) { loseReply(s); server.Exec(t, "SELECT hostd.compact('default')") },
		func(s *site) { s.proxy.Set(pgtest.Down); write(s); killOwner(s); write(s); s.proxy.Set(pgtest.Up) },
		func(*site) { postgres.Crash(t) },
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, i := range random.Perm(2 * len(faults)) {
		s := sites[random.IntN(len(sites))]
		advance(s)
		faults[i%len(faults)](s)
	}
	for _, s := range sites {
		for _, p := range s.processes {
			check(t, p.Close())
		}
		s.once(server.URL())
	}

	final := map[string]string{}
	for row := range strings.FieldsSeq(serverRows(t, server)) {
		key, value, _ := strings.Cut(row, "=")
		final[key] = value
	}
	applied, counted, blockedInAll := 0, 0, 0
	for _, s := range sites {
		blocked := map[string]bool{}
		for _, o := range collect(s.Outbox(t.Context(), "")) {
			same(t, o.State, "blocked")
			blocked[o.ID] = true
		}
		for _, commit := range collect(s.Changes(t.Context(), 0)) {
			same(t, commit.Reset, false)
			switch got := final[commit.ID]; {
			case !strings.HasPrefix(commit.ID, "write-"):
			case blocked[commit.ID] && got == "":
				blockedInAll++
			case blocked[commit.ID] || got != `{"n":1}`:
				t.Errorf("%s: blocked is %v, and the server has %q", commit.ID, blocked[commit.ID], got)
			case strings.HasSuffix(commit.ID, "-counted"):
				counted++
				fallthrough
			default:
				applied++
			}
		}
		same(t, must(s.DiscardOutbox(t.Context(), hostd.OutboxSelection{Blocked: true})), len(blocked))
		s.once(server.URL())
		if s.rows() != serverRows(t, server) {
			t.Error("a machine differs from the server")
		}
	}
	same(t, final["total"], fmt.Sprintf(`{"n":%d}`, counted))
	same(t, server.Strings(t, "SELECT count(*)::text FROM hostd.rows WHERE key LIKE 'write-%'")[0], strconv.Itoa(applied))
	if t.Logf("%d writes applied, %d blocked", applied, blockedInAll); blockedInAll == 0 {
		t.Error("no write was blocked, so that went untested")
	}
}
