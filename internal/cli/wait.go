package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
)

func (a *app) waitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "wait COLLECTION --where FILTER", Short: "Wait until a row matches, and print it",
		Long:    "Wait until a row matches, and print it. The exit code is 5 if none has by --timeout.",
		Example: `  hostd wait jobs --where "id = 7 and state = 'done'" --timeout 10m`,
		Args:    cobra.ExactArgs(1), ValidArgsFunction: a.completeCollection,
	}
	where := addFilterFlags(cmd, "the `filter` that a row must match")
	_ = cmd.MarkFlagRequired("where") // the flag exists
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := where.check(cmd); err != nil {
			return err
		}
		return a.once(cmd, func(ctx context.Context, db *hostd.DB) error {
			row, err := rawRows(db, args[0]).Wait(ctx, where.text, where.values...)
			if err != nil {
				return err
			}
			return a.showRow(row)
		}, hostd.ReadOnly())
	}
	return cmd
}
