package replica_test

import (
	"context"
	"testing"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/dev/pgtest"
)

func TestRowsThatCommitWithAJobAreSyncedAndTheJobStaysLocal(t *testing.T) {
	server := pgtest.Parallel(t)
	a := synced(t, server.URL())
	a.commit(put("data", `{}`), hostd.Enqueue("q", "effect"))
	a.once(server.URL())
	same(t, serverRows(t, server), `data={}`)
	b := synced(t, server.URL())
	same(t, b.rows(), `data={}`)
	same(t, must(hostd.NewQueue[string](b.DB, "q").Stats(t.Context())), hostd.QueueStats{Queue: "q"})

	check(t, hostd.NewQueue[string](a.DB, "q").Work(t.Context(), func(_ context.Context, job hostd.Job[string]) ([]hostd.Op, error) {
		return []hostd.Op{put(job.Value, `{}`)}, nil
	}, hostd.WorkUntilDrained()))
	a.once(server.URL())
	same(t, serverRows(t, server), `data={} effect={}`)
	same(t, a.outbox(), "")
}
