package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
)

func (a *app) deleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "delete COLLECTION KEY|--all", Short: "Remove a row, or all of them",
		Example: "  hostd delete todos a\n  hostd delete todos --all", Args: cobra.RangeArgs(1, 2),
	}
	all := cmd.Flags().Bool("all", false, "remove every row")
	return a.rowCommand(cmd, func(_ context.Context, args []string) (hostd.Op, error) {
		switch {
		case *all == (len(args) == 2):
			return hostd.Op{}, invalid("say which rows to delete: either a KEY or --all")
		case *all:
			return hostd.Truncate(args[0]), nil
		}
		return hostd.Delete(args[0], args[1]), nil
	})
}
