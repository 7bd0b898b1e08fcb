package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
)

func (a *app) deleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "delete COLLECTION KEY|--where FILTER|--all", Short: "Remove a row, those that match, or all of them",
		Example: "  hostd delete todos a\n  hostd delete todos --where 'done'\n  hostd delete events --order 'at desc' --offset 100\n  hostd delete todos --all", Args: cobra.RangeArgs(1, 2),
	}
	all := cmd.Flags().Bool("all", false, "remove every row")
	rows := addSelectionFlags(cmd, "remove the rows that match this `filter`; the receipt has their number")
	return a.rowCommand(cmd, func(_ context.Context, args []string) (hostd.Op, error) {
		bounded := cmd.Flags().Changed("limit") || rows.offset != 0
		switch byKey, filters := len(args) == 2, rows.filters(); {
		case byKey && !filters && !rows.narrows() && !*all:
			return hostd.Delete(args[0], args[1]), nil
		case !byKey && (filters && !*all || !filters && bounded):
			return rows.apply(hostd.Op{Kind: hostd.OpDelete, Collection: args[0]})
		case *all && !byKey && !filters && !rows.narrows():
			return hostd.Truncate(args[0]), nil
		}
		return hostd.Op{}, invalid("say which rows to delete: either a KEY, --where or --all")
	})
}
