package hostd_test

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/hostd/hostd"
)

type Issue struct {
	ID   string `json:"id"`
	Open bool   `json:"open"`
}

type changes struct {
	Issues []Issue
	Next   json.RawMessage
}

// fetchChanges stands for a request to an issue tracker.
func fetchChanges(ctx context.Context, _ string, _ json.RawMessage) (changes, error) {
	return changes{[]Issue{{"17", true}}, json.RawMessage("1")}, ctx.Err()
}

type poller struct{ url string }

func (p poller) Run(ctx context.Context, feed *hostd.Feed) error {
	feed.Ready()
	for cursor := feed.Cursor(); ; { // JSON, or nil the first time
		page, err := fetchChanges(ctx, p.url, cursor)
		if err != nil {
			return err // Run is called again, with the stored cursor
		}
		ops := []hostd.Op{feed.SetCursor(page.Next)}
		for _, issue := range page.Issues {
			ops = append(ops, hostd.Put("issues", issue.ID, issue))
		}
		if err := feed.Commit(ctx, ops...); err != nil {
			return err
		}
		cursor = page.Next
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Minute):
		}
	}
}

func ExampleCollection_RegisterSource() {
	ctx, db, done := exampleDB()
	defer done()
	const url = "the tracker's address"

	registration, err := hostd.NewCollection[Issue](db, "issues").RegisterSource(ctx, poller{url})
	fmt.Println(registration != nil, err)
	for commit, err := range db.Watch(ctx, hostd.Since(0)) {
		if err != nil || len(commit.Changes) > 0 {
			row, err := hostd.NewCollection[Issue](db, "issues").Get(ctx, "17")
			fmt.Println(row.Value, err)
			break
		}
	}
	// Output:
	// true <nil>
	// {17 true} <nil>
}

// tracker is a source that loads on demand, and answers remote queries.
type tracker struct{}

func (tracker) Run(context.Context, *hostd.Feed) error { return nil }

func (tracker) Load(ctx context.Context, feed *hostd.Feed, _ hostd.Subset) error {
	return feed.Commit(ctx, hostd.Put("issues", "17", Issue{"17", true}))
}

func (tracker) Unload(context.Context, *hostd.Feed, hostd.Subset) error { return nil }

func (tracker) Answer(_ context.Context, query hostd.RemoteQuery, send func(any, error)) error {
	send(map[string]json.RawMessage{query.Name: query.Args}, nil)
	return nil
}

func ExampleCollection_Demand() {
	ctx, db, done := exampleDB()
	defer done()
	issues := hostd.NewCollection[Issue](db, "issues")
	_, _ = issues.RegisterSource(ctx, tracker{})

	list := func() error {
		lease, err := issues.Demand(ctx, hostd.Query{Where: "open = true", OrderBy: "updated desc", Limit: new(50)})
		if err != nil {
			return err
		}
		defer lease.Release()
		row, err := issues.Get(ctx, "17")
		fmt.Println(row.Value)
		return err
	}
	fmt.Println(list())
	// Output:
	// {17 true}
	// <nil>
}

func ExampleCollection_Ask() {
	ctx, db, done := exampleDB()
	defer done()
	issues := hostd.NewCollection[Issue](db, "issues")
	_, _ = issues.RegisterSource(ctx, tracker{})
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	show := func(value json.RawMessage, err error) {
		fmt.Printf("%s %v\n", value, err)
		stop()
	}

	search := func() error {
		results, err := issues.Ask(ctx, hostd.RemoteQuery{ID: "search-box", Name: "search", Args: json.RawMessage(`"crash"`)})
		if err != nil {
			return err
		}
		for result, err := range results {
			if err != nil {
				return err
			}
			show(result.Value, result.Err)
		}
		return nil
	}
	_ = search() // it ends with its context
	// Output: {"search":"crash"} <nil>
}
