package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/cli/term"
	"github.com/hostd/hostd/internal/importer"
)

func (a *app) importTanStackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import-tanstack FILE", Short: "Copy the collections of a TanStack DB SQLite file",
		Long: `Copy the rows and metadata of a TanStack DB SQLite file, which is only read. Dates become
RFC 3339 text, bigints integers, and NaN and the infinities text.`,
		Example: "  hostd import-tanstack app.sqlite", Args: cobra.ExactArgs(1),
	}
	typedKeys := cmd.Flags().Bool("typed-keys", false, "keep the s: and n: that tell a text key from a number")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		progress := term.NewProgress()
		summaries, result, err := importer.TanStack(cmd.Context(), args[0], *typedKeys, a.importOptions(cmd, progress, hostd.OneShot()))
		if progress.Clear(); err != nil {
			return err
		}
		return a.showTanStack(summaries, result)
	}
	return cmd
}

func (a *app) showTanStack(summaries []importer.TanStackSummary, result importer.Result) error {
	var dates, bigInts, nonFinite int
	for _, s := range summaries {
		dates, bigInts, nonFinite = dates+s.Dates, bigInts+s.BigInts, nonFinite+s.NonFinite
	}
	fmt.Fprintf(os.Stderr, "imported %s into %s; %d replaced another\nconverted %s to text, %s to integers and %s to text\n",
		term.Plural(result.Rows, "row"), term.Plural(len(summaries), "collection"), result.Replaced,
		term.Plural(dates, "date"), term.Plural(bigInts, "bigint"), term.Plural(nonFinite, "non-finite number"))
	return term.ShowEach(a.out, summaries, []string{"COLLECTION", "ROWS", "REPLACED", "WITH METADATA", "COLLECTION METADATA"}, func(s importer.TanStackSummary) []string {
		return []string{s.Collection, itoa(s.Rows), itoa(s.Replaced), itoa(s.RowMeta), itoa(s.Meta)}
	})
}
