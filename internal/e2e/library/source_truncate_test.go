package library

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

// loadingSource is an on-demand source with a Load of the test's.
type loadingSource struct {
	*fakeSource
	load func(ctx context.Context, feed *hostd.Feed, key string) error
}

func (s loadingSource) Load(ctx context.Context, feed *hostd.Feed, subset hostd.Subset) error {
	return s.load(ctx, feed, subset.Key)
}

func TestASourcesOwnTruncateLoadsItsSubsetsAgain(t *testing.T) {
	g, source, _, other := sourced(t)
	ctx, feed := t.Context(), receive(t, source.feeds)
	must(other.DemandRow(ctx, "a"))(t)
	must(other.Ask(ctx, hostd.RemoteQuery{Name: "top", Args: raw(`1`)}))(t)
	source.wantCalls(t, "load a", "answer top 1")
	for round := range 12 {
		check(t, feed.Commit(ctx, hostd.Truncate("items")))
		if round%2 == 0 {
			g.WaitRow("items", "a") // with nobody asking afresh
		}
		must(other.DemandRow(ctx, "a"))(t)
		must(other.Get(ctx, "a"))(t)
		source.wantCalls(t, "unload a", "load a")
	}
	wantJSON(t, len(source.feeds), "0")
}

func TestALoadThatATruncateOvertakesIsRepeated(t *testing.T) {
	items := rows(hostdtest.New(t).Open(), "items")
	var loads atomic.Int64
	must(items.RegisterSource(t.Context(), loadingSource{newFakeSource(), func(ctx context.Context, feed *hostd.Feed, key string) error {
		if err := feed.Commit(ctx, hostd.Put("items", key, raw(`{}`))); err != nil || loads.Add(1) > 1 {
			return err
		}
		return feed.Commit(t.Context(), hostd.Truncate("items")) // as Run might just now
	}}))(t)
	must(items.DemandRow(t.Context(), "a"))(t)
	must(items.Get(t.Context(), "a"))(t)
	wantJSON(t, loads.Load(), "2")
}

func TestLoadsThatTruncateDoNotGoOnForEver(t *testing.T) {
	warnings := make(warningLines, 100)
	items := rows(hostdtest.New(t).Open(warnings.option()), "items")
	var loads atomic.Int64
	must(items.RegisterSource(t.Context(), loadingSource{newFakeSource(), func(ctx context.Context, feed *hostd.Feed, key string) error {
		loads.Add(1)
		return feed.Commit(ctx, hostd.Truncate("items"), hostd.Put("items", key, raw(`{}`)))
	}}))(t)
	must(items.DemandRow(t.Context(), "a"))(t)
	wantJSON(t, loads.Load(), "1")
	must(items.DemandRow(t.Context(), "b"))(t)
	if line := receive(t, warnings); !strings.Contains(line, "truncates it whenever it loads") {
		t.Error(line)
	}
}

// warningLines receives what a member logs as a warning.
type warningLines chan string

func (w warningLines) Write(line []byte) (int, error) {
	w <- string(line)
	return len(line), nil
}

func (w warningLines) option() hostd.Option {
	return hostd.WithLogger(slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: slog.LevelWarn})))
}
