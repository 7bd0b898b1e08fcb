package main

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"

	"github.com/hostd/hostd"
)

const (
	rounds = 500
	top    = 20
)

type cities = hostd.Collection[json.RawMessage]

// workload prepares one round of work on a collection.
type workload func(context.Context, *cities) (round func(i int) error, stop func())

// measureLatencies takes medians. The two sizes take turns, so that they share any noise.
func measureLatencies(ctx context.Context, databases [2]string) ([]measure, error) {
	var collections [2]*cities
	for size, path := range databases {
		db, err := hostd.Open(ctx, path)
		if err != nil {
			return nil, err
		}
		defer db.Close()
		collections[size] = hostd.NewCollection[json.RawMessage](db, "cities")
	}
	var measures []measure
	for _, w := range []struct {
		name    string
		prepare workload
	}{
		{"top 20 by name, descending", page("", "name desc", 0)},
		{"top 20 of a range of names", page("name >= 'Oslo'", "name", 0)},
		{"top 20 by country, descending (many ties)", page("", "country desc", 0)},
		{"20 after a cursor, 100,000 rows in", page("", "country", 100_000)},
		{"20 by an expression", page("lower(name) = 'springfield'", "", 0)},
		{"20 by a member of an array", page("'NO' in areas", "", 0)},
		{"20 by words", page("matches(name, 'santa cruz de')", "", 0)},
		{"20 by the start of a word", page("matches(name, 'springf')", "", 0)},
		{"top 20 by a collation", page("", "name collate 'sv' desc", 0)},
		{"20 by either of two indexes", page("country = 'NO' or name = 'Springfield'", "", 0)},
		{"live groups by country: commit to diff", liveGroups},
		{"live top 20: commit to diff, a row enters or leaves", enterAndLeave("name")},
		{"the same with no index", enterAndLeave("lat")},
		{"live top 20: commit to diff, the first row is deleted", deleteFirst},
	} {
		m, err := compareSizes(ctx, collections, w.prepare)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", w.name, err)
		}
		m.name = w.name
		measures = append(measures, m)
	}
	return measures, nil
}

func compareSizes(ctx context.Context, collections [2]*cities, prepare workload) (measure, error) {
	m := measure{maxRatio: constant}
	var round [2]func(int) error
	for size, c := range collections {
		var stop func()
		round[size], stop = prepare(ctx, c)
		defer stop()
	}
	var done [2]int
	var err error
	m.took, err = inTurn(rounds, func(size int) error { done[size]++; return round[size](done[size] - 1) })
	return m, err
}

func page(where, order string, skip int) workload {
	return func(ctx context.Context, c *cities) (func(int) error, func()) {
		q := hostd.Query{Where: where, OrderBy: order, Limit: new(top)}
		before, err := c.Page(ctx, hostd.Query{OrderBy: order, Limit: new(min(skip, 1)), Offset: skip})
		q.After = before.Next
		return func(int) error {
			if err != nil {
				return err
			}
			page, err := c.Page(ctx, q)
			if err == nil && len(page.Rows) != top {
				return fmt.Errorf("got %d rows", len(page.Rows))
			}
			return err
		}, func() {}
	}
}

// live times write, which gets the result so far, until its diff has arrived.
func live(ctx context.Context, c *cities, order string, write func(i int, firstKey string) error) (func(int) error, func()) {
	next, stop := iter.Pull2(c.Live(ctx, hostd.Query{OrderBy: order, Limit: new(top)}))
	update, err, _ := next()
	rows := update.Rows
	return func(i int) error {
		if err == nil {
			err = write(i, rows[0].Key)
		}
		if err == nil {
			update, err, _ = next()
			rows = update.Apply(rows)
		}
		return err
	}, stop
}

func enterAndLeave(field string) workload {
	return func(ctx context.Context, c *cities) (func(int) error, func()) {
		return live(ctx, c, field, func(i int, _ string) error {
			_, err := c.Patch(ctx, "visitor", map[string]string{field: []string{"", "z"}[i%2]})
			return err
		})
	}
}

func deleteFirst(ctx context.Context, c *cities) (func(int) error, func()) {
	return live(ctx, c, "name", func(_ int, firstKey string) error {
		_, err := c.Delete(ctx, firstKey)
		return err
	})
}

func liveGroups(ctx context.Context, c *cities) (func(int) error, func()) {
	next, stop := iter.Pull2(c.Live(ctx, hostd.Query{GroupBy: "country", Select: "count(), min(name), max(lat), avg(length(name))"}))
	_, err, _ := next()
	return func(i int) error {
		if err == nil {
			_, err = c.Patch(ctx, "visitor", map[string]string{"country": []string{"US", "DE"}[i%2]})
		}
		if err == nil {
			_, err, _ = next()
		}
		return err
	}, stop
}
