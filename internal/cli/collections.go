package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/cli/term"
)

func (a *app) collectionsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "collections", Short: "List the collections and count their rows", Example: "  hostd collections", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.once(cmd, func(ctx context.Context, db *hostd.DB) error {
				all, err := db.Collections(ctx)
				if err != nil {
					return err
				}
				return term.ShowEach(a.out, all, []string{"COLLECTION", "ROWS"}, func(c hostd.CollectionInfo) []string {
					return []string{c.Name, itoa(c.Rows)}
				})
			}, hostd.ReadOnly())
		},
	}
}
