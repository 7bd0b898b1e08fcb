package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/cli/proc"
	"github.com/hostd/hostd/internal/cli/term"
	"github.com/hostd/hostd/internal/jsondoc"
)

func (a *app) queryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "query COLLECTION", Short: "Print the rows that match, once or live",
		Long: `Print a collection's rows, by key unless --order says otherwise.

A filter has comparisons, and, or, not, in, like, ilike, is null, is missing, arithmetic,
paths such as addr.city and tags[0], $key, and functions such as lower, length and year.
'bug' in labels looks into an array, and matches(title, 'cafe cre') searches for words.
Text goes in 'single quotes', and an odd field name in "double quotes".`,
		Example: `  hostd query todos --where "not done and title ilike '%milk%'"
  hostd query users --where 'city = ?' --arg "$CITY" --order 'age desc, name' --limit 20
  hostd query tasks --group state --select 'count() as n, sum(cost) as cost'
  hostd query jobs --where "state = 'running'" --live`,
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeCollection,
	}
	var q hostd.Query
	flags, where := cmd.Flags(), addFilterFlags(cmd, "only the rows that match this `filter`")
	flags.StringVar(&q.OrderBy, "order", "", "sort by these `fields`, each with collate, asc or desc, and nulls first or last")
	flags.StringVar(&q.GroupBy, "group", "", "print a group for each value of these `fields`")
	flags.StringVar(&q.Select, "select", "", "give each group these `aggregates`: count, sum, min, max or avg, each with as NAME")
	limit := flags.Int("limit", 0, "print at most this many `rows`")
	flags.IntVar(&q.Offset, "offset", 0, "skip this many `rows`")
	flags.StringVar(&q.After, "after", "", "go on from the `cursor` that --page gave")
	page := flags.Bool("page", false, "print one object with the rows, the version and the next page's cursor")
	count := flags.Bool("count", false, "print the number of rows")
	explain := flags.Bool("explain", false, "print how the query would run")
	live := flags.Bool("live", false, "keep the result current until interrupted")
	at := addAtFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("at", "explain", "live")
	cmd.MarkFlagsMutuallyExclusive("page", "count", "explain", "live")
	for _, other := range []string{"after", "group", "select"} {
		cmd.MarkFlagsMutuallyExclusive("count", other)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if q.Where, q.Args = where.text, where.values; flags.Changed("limit") {
			q.Limit = limit
		}
		if err := cmp.Or(checkNotEmpty(cmd, "where", "group", "select"), q.Validate()); err != nil {
			return err
		}
		options := []hostd.Option{hostd.ReadOnly()}
		if *live {
			options = append(options, hostd.DeletingExpired())
		}
		db, err := a.open(cmd, options...)
		if err != nil {
			return err
		}
		// --timeout is for waits on other processes, and a read has none: it takes as long as its rows do.
		switch ctx, c := cmd.Context(), rawRows(db, args[0]); {
		case *page:
			return a.showPage(ctx, at(c), q)
		case *count:
			return a.showCount(ctx, at(c), q)
		case *explain:
			return a.showPlan(ctx, c, q)
		case *live:
			return a.showLive(ctx, c, q)
		default:
			return a.showQuery(ctx, at(c), q)
		}
	}
	return cmd
}

func (a *app) showQuery(ctx context.Context, c readableRows, q hostd.Query) error {
	// A table must see its rows to size its columns, so a long result is several tables.
	const tableRows = 1000
	var rows []rawRow
	for row, err := range term.Spooled(ctx, a.out, 0, c.Query(ctx, q)) {
		switch {
		case err != nil:
		case !a.out.Tables() && q.GroupBy+q.Select != "":
			err = a.out.JSON(row.Value)
		case !a.out.Tables():
			err = a.out.JSON(row)
		case len(rows) == tableRows:
			err = a.out.Table(a.out.RowTable(rows, q))
			rows = append(rows[:0], row)
		default:
			rows = append(rows, row)
		}
		if err != nil {
			return err
		}
	}
	if !a.out.Tables() {
		return nil
	}
	if len(rows) == 0 {
		_, err := fmt.Fprintln(os.Stderr, "no rows")
		return err
	}
	return a.out.Table(a.out.RowTable(rows, q))
}

func (a *app) showPage(ctx context.Context, c readableRows, q hostd.Query) error {
	page, err := c.Page(ctx, q)
	if err != nil {
		return err
	}
	header, cells := a.out.RowTable(page.Rows, q)
	if err = a.out.Show(page, header, cells...); err == nil && a.out.Tables() && page.Next != "" {
		_, err = fmt.Fprintln(a.out, "next page: --after", page.Next)
	}
	return err
}

func (a *app) showCount(ctx context.Context, c readableRows, q hostd.Query) error {
	n, err := c.Count(ctx, q.Where, q.Args...)
	if err != nil {
		return err
	}
	if n = max(n-int64(q.Offset), 0); q.Limit != nil {
		n = min(n, int64(*q.Limit))
	}
	return a.out.JSON(n)
}

func (a *app) showPlan(ctx context.Context, c *rawCollection, q hostd.Query) error {
	plan, err := c.Explain(ctx, q)
	if err != nil {
		return err
	}
	if !a.out.Tables() {
		return a.out.JSON(plan)
	}
	summary := "uses no index; see hostd index add"
	if plan.Index != nil {
		summary = "uses the index " + indexSummary(*plan.Index)
	}
	_, err = fmt.Fprintln(a.out, term.EscapeLines(summary+"\n  "+strings.Join(plan.Steps, "\n  ")))
	return err
}

func (a *app) showLive(ctx context.Context, c *rawCollection, q hostd.Query) error {
	show := func(update hostd.Update[rawValue]) error {
		if len(update.Rows) == 0 || a.out.ForTerminal() {
			return cmp.Or(a.out.JSON(update), a.out.Flush())
		}
		first := jsondoc.Long[hostd.Row[rawValue]]{Head: hostd.Update[rawValue]{Version: update.Version}, Name: "rows", Items: update.Rows}
		return cmp.Or(first.Stream(a.out), a.out.WriteByte('\n'), a.out.Flush())
	}
	if a.out.Tables() {
		table := term.NewLiveTable(a.out, c.Name(), q)
		resized, stop := proc.NotifyRedraw()
		defer stop()
		var drawing sync.WaitGroup
		defer drawing.Wait()
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		drawing.Go(func() { table.Draw(ctx, resized) })
		show = table.Update
	}
	for update, err := range c.Live(ctx, q) {
		if err == nil {
			err = show(update)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
