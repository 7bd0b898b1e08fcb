package library

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
	"github.com/hostd/hostd/internal/member"
)

// fakeSource hands its feeds and calls to the test. It loads one row, named
// after the subset, and acts up for some keys.
type fakeSource struct {
	feeds   chan *hostd.Feed
	calls   chan string
	senders chan func(any, error)
	broken  atomic.Bool
}

func newFakeSource() *fakeSource {
	return &fakeSource{feeds: make(chan *hostd.Feed, 100), calls: make(chan string, 100), senders: make(chan func(any, error), 100)}
}

func (s *fakeSource) Run(_ context.Context, feed *hostd.Feed) error {
	s.feeds <- feed
	return nil
}

func (s *fakeSource) Load(ctx context.Context, feed *hostd.Feed, subset hostd.Subset) error {
	s.calls <- "load " + subset.String()
	switch {
	case subset.Key == "busy":
		return hostd.Retryable(errors.New("try later"))
	case subset.Key == "bad":
		return feed.Commit(ctx, hostd.Put("items", "bad", 7))
	case s.broken.Load():
		return errors.New("no such table")
	}
	return feed.Commit(ctx, hostd.Put("items", subset.String(), raw(`{"n":2}`)))
}

func (s *fakeSource) Unload(_ context.Context, _ *hostd.Feed, subset hostd.Subset) error {
	s.calls <- "unload " + subset.String()
	return nil
}

func (s *fakeSource) Answer(ctx context.Context, q hostd.RemoteQuery, send func(any, error)) error {
	s.calls <- fmt.Sprintf("answer %s %s", q.Name, q.Args)
	s.senders <- send
	<-ctx.Done()
	s.calls <- "end " + q.Name
	return ctx.Err()
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(20 * time.Second):
		t.Fatal("nothing came")
	}
	return value
}

func (s *fakeSource) wantCalls(t *testing.T, want ...string) {
	t.Helper()
	for _, call := range want {
		if got := receive(t, s.calls); got != call {
			t.Fatalf("the source got %q, want %q", got, call)
		}
	}
}

// sourced returns a running source, and the collection as its owner and as another member see it.
func sourced(t *testing.T) (g *hostdtest.Group, source *fakeSource, own, other *hostd.Collection[raw]) {
	g, source = hostdtest.New(t), newFakeSource()
	own, other = rows(g.Open(), "items"), rows(g.Open(), "items")
	must(own.RegisterSource(t.Context(), source))(t)
	return g, source, own, other
}

type eagerSource func(context.Context, *hostd.Feed) error

func (run eagerSource) Run(ctx context.Context, feed *hostd.Feed) error { return run(ctx, feed) }

func TestAMemberHasOneSourceForACollection(t *testing.T) {
	g := hostdtest.New(t)
	items := rows(g.Open(), "items")
	first := must(items.RegisterSource(t.Context(), newFakeSource()))(t)
	_, err := items.RegisterSource(t.Context(), newFakeSource())
	wantError(t, err, hostd.ErrConflict, "already has a source")
	first.Close()
	check(t, first.Wait())
	must(items.RegisterSource(t.Context(), newFakeSource()))(t)
	_, err = rows(g.Open(hostd.OneShot()), "items").RegisterSource(t.Context(), newFakeSource())
	wantError(t, err, hostd.ErrInvalid, "one-shot")
}

func TestOnlyAnEagerSourceWorksOffTheBus(t *testing.T) {
	g := hostdtest.New(t)
	items := rows(g.Open(hostd.WithoutBus()), "items")
	_, err := items.RegisterSource(t.Context(), newFakeSource())
	wantError(t, err, hostd.ErrFailed, "not on the bus")
	_, err = items.DemandRow(t.Context(), "a")
	wantError(t, err, hostd.ErrFailed, "not on the bus")
	must(items.RegisterSource(t.Context(), eagerSource(func(ctx context.Context, feed *hostd.Feed) error {
		return feed.Commit(ctx, hostd.Put("items", "a", raw(`{}`)))
	})))(t)
	g.WaitRow("items", "a")
}

func TestDemandWaitsForAnOwnerAndSaysWhyNoneAnswers(t *testing.T) {
	db := hostdtest.New(t).Open()
	must(db.Status(t.Context()))(t)
	items := rows(db, "items")
	_, err := items.DemandRow(within(t, 200*time.Millisecond), "a")
	wantError(t, err, hostd.ErrTimeout, "no member runs its source")
	var up atomic.Bool
	runs := make(chan struct{}, 100)
	must(items.RegisterSource(t.Context(), eagerSource(func(context.Context, *hostd.Feed) error {
		if runs <- struct{}{}; !up.Load() {
			return errors.New("connection refused")
		}
		return nil
	})))(t)
	receive(t, runs)
	for tries := 0; tries < 50 && !strings.Contains(err.Error(), "refused"); tries++ { // the owner gets only a moment to explain
		_, err = items.DemandRow(within(t, 100*time.Millisecond), "a")
	}
	wantError(t, err, hostd.ErrTimeout, "connection refused")
	up.Store(true)
	must(items.DemandRow(t.Context(), "a"))(t)
}

func TestASubsetCoversTheRowsThatAQueryNeeds(t *testing.T) {
	_, source, own, other := sourced(t)
	for want, q := range map[string]hostd.Query{
		"all":                            {OrderBy: "n"},
		"n > 1":                          {Where: "n > ?", Args: []any{1}},
		"n > 1 order by n desc limit 15": {Where: "n > 1", OrderBy: "n desc", Limit: new(5), Offset: 10},
	} {
		first, second := must(own.Demand(t.Context(), q))(t), must(other.Demand(t.Context(), q))(t)
		must(other.Get(t.Context(), want))(t)
		first.Release()
		first.Release()
		second.Release()
		source.wantCalls(t, "load "+want, "unload "+want)
	}
	_, err := other.Demand(t.Context(), hostd.Query{Where: "n >"})
	wantError(t, err, hostd.ErrInvalid)
	_, err = other.Demand(t.Context(), hostd.Query{Where: "n = ?", Args: []any{strings.Repeat("x", 1<<20)}})
	wantError(t, err, hostd.ErrInvalid, "limit")
}

func TestLoadErrorsReachThoseWhoAskAndRetriesAreBounded(t *testing.T) {
	_, source, _, other := sourced(t)
	_, err := other.DemandRow(t.Context(), "busy")
	wantError(t, err, hostd.ErrRetryable, "try later")
	for range 5 {
		source.wantCalls(t, "load busy", "unload busy")
	}
	_, err = other.DemandRow(t.Context(), "bad")
	wantError(t, err, hostd.ErrSource, "JSON object")
	source.wantCalls(t, "load bad", "unload bad")
	source.broken.Store(true)
	_, err = other.DemandRow(t.Context(), "a")
	wantError(t, err, hostd.ErrSource, "no such table")
	source.broken.Store(false)
	must(other.DemandRow(t.Context(), "a"))(t)
	source.wantCalls(t, "load a", "unload a", "load a")
}

func TestALeaseHearsThatLoadingAgainFailed(t *testing.T) {
	_, source, _, other := sourced(t)
	lease := must(other.DemandRow(t.Context(), "a"))(t)
	source.broken.Store(true)
	receive(t, source.feeds).Restart(errors.New("hung up"))
	wantError(t, receive(t, lease.Failed()), hostd.ErrSource, "no such table")
}

func TestAfterAFailedCommitTheSourceRestartsFromTheStoredCursor(t *testing.T) {
	_, source, own, _ := sourced(t)
	ctx, feed := t.Context(), receive(t, source.feeds)
	for n := range 2 { // the feed's own truncates do not end it
		check(t, feed.Commit(ctx, hostd.Truncate("items"), hostd.Put("items", "a", raw(`{}`)), feed.SetCursor(n)))
	}
	wantError(t, feed.Commit(ctx, hostd.Insert("items", "a", raw(`{}`)), feed.SetCursor(2)), hostd.ErrConflict, "exists")
	wantError(t, feed.Commit(ctx, hostd.Put("items", "b", raw(`{}`)), feed.SetCursor(3)), hostd.ErrFenced, "exists")
	wantJSON(t, receive(t, source.feeds).Cursor(), "1")
	wantJSON(t, must(own.Count(ctx, ""))(t), "1")
}

func TestTheDatabaseRefusesAFeedThatHasNotNoticedItsEnd(t *testing.T) {
	t.Run("a new owner", func(t *testing.T) {
		g, source, _, _ := sourced(t)
		feed, heir := receive(t, source.feeds), newFakeSource()
		must(rows(g.Open(member.WithRoleTimeout[hostd.Option](50*time.Millisecond)), "items").RegisterSource(t.Context(), heir))(t)
		receive(t, heir.feeds)
		wantError(t, feed.Commit(t.Context(), feed.SetCursor(1)), hostd.ErrFenced)
	})
	t.Run("a truncate", func(t *testing.T) {
		db, source := hostdtest.New(t).Open(), newFakeSource()
		must(rows(db, "items").RegisterSource(t.Context(), source))(t)
		feed := receive(t, source.feeds)
		db.Send(t.Context(), []hostd.Op{hostd.Truncate("items")})
		wantError(t, feed.Commit(t.Context(), hostd.Put("items", "a", raw(`{}`))), hostd.ErrFenced, "reset")
	})
}

func TestDemandAfterATruncateWaitsForTheRowsToComeBack(t *testing.T) {
	_, _, _, other := sourced(t)
	for range 3 {
		must(other.DemandRow(t.Context(), "a"))(t)
		must(other.Get(t.Context(), "a"))(t)
		must(other.Truncate(t.Context()))(t)
	}
}

func TestAHigherSchemaVersionResetsAndRefillsTheCollection(t *testing.T) {
	g, ctx := hostdtest.New(t), t.Context()
	older, newer := rows(g.Open(), "items"), rows(g.Open(), "items")
	oldSource, newSource := newFakeSource(), newFakeSource()
	registration := must(older.RegisterSource(ctx, oldSource, hostd.SourceSchema(1)))(t)
	feed := receive(t, oldSource.feeds)
	check(t, feed.Commit(ctx, hostd.Put("items", "old", raw(`{}`)), feed.SetCursor(9)))
	must(older.DemandRow(ctx, "wanted"))(t)

	must(newer.RegisterSource(ctx, newSource, hostd.SourceSchema(2)))(t)
	wantError(t, registration.Wait(), hostd.ErrSchema, "upgrade")
	wantJSON(t, receive(t, newSource.feeds).Cursor(), "null")
	g.WaitRow("items", "wanted")

	_, err := older.RegisterSource(ctx, oldSource, hostd.SourceSchema(1))
	wantError(t, err, hostd.ErrSchema)
	must(rows(g.Open(), "items").RegisterSource(ctx, newFakeSource(), hostd.SourceSchema(2)))(t)
	wantJSON(t, must(newer.Count(ctx, ""))(t), "1")
}

func TestALiveQueryHoldsItsOwnLease(t *testing.T) {
	g, source := hostdtest.New(t), newFakeSource()
	own, other := rows(g.Open(), "items"), rows(g.Open(hostd.ReadOnly()), "items")
	q := hostd.Query{Where: "n > 1"}
	for update, err := range other.Live(within(t, time.Minute), q) {
		if check(t, err); update.Rows == nil {
			wantJSON(t, update.Diffs[0].Key, `"n > 1"`)
			break
		}
		must(own.RegisterSource(t.Context(), source))(t) // only now is the collection on-demand
	}
	source.wantCalls(t, "load n > 1", "unload n > 1")
	source.broken.Store(true)
	var last error
	for _, last = range other.Live(within(t, time.Minute), q) {
		continue
	}
	wantError(t, last, hostd.ErrSource, "no such table")
}

func TestRemoteResultsGoToThoseWhoAskAndALateJoinerGetsTheLatest(t *testing.T) {
	_, source, own, other := sourced(t)
	ctx := within(t, time.Minute)
	first := must(other.Ask(ctx, hostd.RemoteQuery{ID: "q", Name: "top", Args: raw(`{"b":1, "a":2}`)}))(t)
	next := pull(t, first)
	source.wantCalls(t, `answer top {"a":2,"b":1}`)
	send := receive(t, source.senders)
	send(1, nil)
	send(nil, hostd.Retryable(errors.New("hiccup")))
	send(2, nil)
	wantJSON(t, next().Value, "1")
	wantError(t, next().Err, hostd.ErrRetryable, "hiccup")
	wantJSON(t, next().Value, "2")
	for result, err := range must(own.Ask(ctx, hostd.RemoteQuery{Name: "top", Args: raw(`{"a":2,"b":1}`)}))(t) {
		check(t, err)
		wantJSON(t, result.Value, "2")
		break
	}

	replacement := pull(t, must(other.Ask(ctx, hostd.RemoteQuery{ID: "q", Name: "flop"}))(t))
	if calls := receive(t, source.calls) + receive(t, source.calls); calls != "end topanswer flop " && calls != "answer flop end top" {
		t.Errorf("the source got %q", calls)
	}
	for _, err := range first {
		wantError(t, err, hostd.ErrSuperseded)
	}
	send(3, nil)
	receive(t, source.senders)(strings.Repeat("x", 1<<20), nil)
	wantError(t, replacement().Err, hostd.ErrSource, "1 MiB")
}
