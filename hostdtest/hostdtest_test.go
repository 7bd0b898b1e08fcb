package hostdtest_test

import (
	"context"
	"testing"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

func TestMain(m *testing.M) {
	hostdtest.Main(m, map[string]hostdtest.Program{
		"greet": func(ctx context.Context, db *hostd.DB, args []string) error {
			_, err := db.Commit(ctx, []hostd.Op{hostd.Put("greetings", args[0], struct{}{})})
			return err
		},
	})
}

func TestWritesSurviveTheLeader(t *testing.T) {
	g := hostdtest.New(t)
	leader, follower := g.Spawn(), g.Spawn()
	leader.Kill()
	g.Spawn(hostdtest.Run("greet", "ann"))
	if row := g.WaitRow("greetings", "ann"); row.Version != 1 || g.Leader() != follower {
		t.Errorf("got %+v, and the leader %v", row, g.Leader())
	}
}
