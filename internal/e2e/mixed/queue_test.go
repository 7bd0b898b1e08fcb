package mixed

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	"github.com/hostd/hostd"
)

func TestAQueueWorksWhileTheReleaseLeadsAndWatches(t *testing.T) {
	db, c, old := besideTheRelease(t)
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	q, next := hostd.NewQueue[string](db, "q"), startRelease(t, db.Path()).watch()
	must(db.Commit(ctx, []hostd.Op{hostd.Put("c", "data", json.RawMessage(`{}`)), hostd.Enqueue("q", "a")}))(t)
	var ended context.Context
	check(t, q.Work(ctx, func(ctx context.Context, job hostd.Job[string]) ([]hostd.Op, error) {
		ended = context.WithoutCancel(ctx)
		_, err := c.Put(ctx, "meanwhile", json.RawMessage(`{}`))
		return []hostd.Op{hostd.Incr("c", job.Value, "n", 1)}, err
	}, hostd.WorkUntilDrained()))
	if _, err := c.Put(ended, "late", json.RawMessage(`{}`)); !errors.Is(err, hostd.ErrFenced) {
		t.Errorf("a write after the job's end gave %v", err)
	}
	old("put", "c", "last", `{}`)
	old("doctor")
	same(t, "the rows", contents(t, c, hostd.Query{}), `a{"n":1} data{} last{} meanwhile{}`)

	puts := ""
	for version, last := int64(1), must(db.Version(ctx))(t); version <= last; version++ {
		commit := next()
		same(t, "the version that the release hears", commit.Version, version)
		for _, change := range commit.Changes {
			if change.Op == hostd.OpPut {
				puts += change.Key + " "
			}
		}
	}
	same(t, "the puts that the release hears", puts, "data meanwhile a last ")
}
