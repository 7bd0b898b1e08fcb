package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/adapter/tanstack"
)

// tanstackSummary is what the import of one collection prints.
type tanstackSummary struct {
	Collection string `json:"collection"`
	Rows       int64  `json:"rows"`
	Replaced   int64  `json:"replaced"`
	RowMeta    int    `json:"rowMeta"`
	Meta       int    `json:"meta"`
	Dates      int    `json:"dates"`
	BigInts    int    `json:"bigints"`
	NonFinite  int    `json:"nonFinite"`
}

func (a *app) importTanStackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import-tanstack FILE", Short: "Copy the collections of a TanStack DB SQLite file",
		Long: `Copy the rows and metadata of a TanStack DB SQLite file, which is only read. Dates become
RFC 3339 text, bigints integers, and NaN and the infinities text.`,
		Example: "  hostd import-tanstack app.sqlite", Args: cobra.ExactArgs(1),
	}
	typedKeys := cmd.Flags().Bool("typed-keys", false, "keep the s: and n: that tell a text key from a number")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file, err := tanstack.Open(cmd.Context(), args[0])
		if err != nil {
			return explainTanStack(err)
		}
		defer file.Close()
		load := a.newLoader()
		defer load.progress.clear()
		summaries, err := a.importTanStack(cmd, load, tanstackImport{file, *typedKeys})
		if err != nil {
			return load.stopped(explainTanStack(err))
		}
		load.progress.clear()
		return a.showTanStack(summaries, load)
	}
	return cmd
}

func explainTanStack(err error) error {
	switch {
	case errors.Is(err, tanstack.ErrKeys):
		return invalid("%v; --typed-keys keeps them", err)
	case errors.Is(err, tanstack.ErrFormat), errors.Is(err, fs.ErrNotExist):
		return invalid("%v", err)
	}
	return err
}

// importTanStack reads the file's snapshot twice: to check it, then to commit it.
func (a *app) importTanStack(cmd *cobra.Command, load *loader, from tanstackImport) ([]tanstackSummary, error) {
	ctx := cmd.Context()
	collections, err := from.file.Collections(ctx)
	if err != nil {
		return nil, err
	}
	summaries := make([]tanstackSummary, len(collections))
	for i, c := range collections {
		if summaries[i], err = from.each(ctx, c, func(ops ...hostd.Op) error { return hostd.Validate(ops) }); err != nil {
			return nil, err
		}
		load.total += summaries[i].Rows
		load.progress.show("checked", load.total, 0)
	}
	if load.db, err = a.open(cmd, hostd.OneShot()); err != nil {
		return nil, err
	}
	for i, c := range collections {
		before := load.replaced
		if _, err = from.each(ctx, c, func(ops ...hostd.Op) error { return load.add(ctx, 0, ops...) }); err == nil {
			err = load.flush(ctx)
		}
		if err != nil {
			return nil, err
		}
		summaries[i].Replaced = load.replaced - before
	}
	return summaries, nil
}

type tanstackImport struct {
	file      *tanstack.File
	typedKeys bool
}

// each visits the ops of each row, and then those of the collection's metadata:
// a sync cursor in that must not land before the rows it stands for.
func (t tanstackImport) each(ctx context.Context, c tanstack.Collection, visit func(...hostd.Op) error) (tanstackSummary, error) {
	summary := tanstackSummary{Collection: c.Name}
	take := func(row tanstack.Row, ops ...hostd.Op) error {
		summary.Dates += row.Converted.Dates
		summary.BigInts += row.Converted.BigInts
		summary.NonFinite += row.Converted.NonFinite
		err := visit(ops...)
		if errors.Is(err, hostd.ErrInvalid) {
			return fmt.Errorf("collection %q, key %.80q: %w", c.Name, row.Key, err)
		}
		return err
	}
	for row, err := range t.file.Rows(ctx, c, t.typedKeys) {
		if err != nil {
			return summary, err
		}
		ops := []hostd.Op{hostd.Put(c.Name, row.Key, rawValue(row.Value))}
		if summary.Rows++; row.Meta != nil {
			ops = append(ops, hostd.SetRowMeta(c.Name, row.Key, rawValue(row.Meta)))
			summary.RowMeta++
		}
		if err := take(row, ops...); err != nil {
			return summary, err
		}
	}
	for entry, err := range t.file.Metadata(ctx, c) {
		if summary.Meta++; err == nil {
			err = take(entry, hostd.SetMeta(c.Name, entry.Key, rawValue(entry.Value)))
		}
		if err != nil {
			return summary, err
		}
	}
	return summary, nil
}

func (a *app) showTanStack(summaries []tanstackSummary, load *loader) error {
	var dates, bigInts, nonFinite int
	for _, s := range summaries {
		dates, bigInts, nonFinite = dates+s.Dates, bigInts+s.BigInts, nonFinite+s.NonFinite
	}
	fmt.Fprintf(os.Stderr, "imported %s into %s; %d replaced another\nconverted %s to text, %s to integers and %s to text\n",
		plural(load.landed, "row"), plural(len(summaries), "collection"), load.replaced,
		plural(dates, "date"), plural(bigInts, "bigint"), plural(nonFinite, "non-finite number"))
	return showEach(a.out, summaries, []string{"COLLECTION", "ROWS", "REPLACED", "WITH METADATA", "COLLECTION METADATA"}, func(s tanstackSummary) []string {
		return []string{s.Collection, itoa(s.Rows), itoa(s.Replaced), itoa(s.RowMeta), itoa(s.Meta)}
	})
}
