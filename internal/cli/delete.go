package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
)

func (a *app) deleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "delete COLLECTION KEY|--where FILTER|--all", Short: "Remove a row, those that match, or all of them",
		Example: "  hostd delete todos a\n  hostd delete todos --where 'done'\n  hostd delete todos --all", Args: cobra.RangeArgs(1, 2),
	}
	all := cmd.Flags().Bool("all", false, "remove every row")
	where := addFilterFlags(cmd, "remove the rows that match this `filter`; the receipt has their number")
	return a.rowCommand(cmd, func(_ context.Context, args []string) (hostd.Op, error) {
		switch byKey, byFilter := len(args) == 2, cmd.Flags().Changed("where") || len(where.values) > 0; {
		case byKey && !byFilter && !*all:
			return hostd.Delete(args[0], args[1]), nil
		case byFilter && !byKey && !*all:
			return hostd.DeleteWhere(args[0], where.text, where.values...), nil
		case *all && !byKey && !byFilter:
			return hostd.Truncate(args[0]), nil
		}
		return hostd.Op{}, invalid("say which rows to delete: either a KEY, --where or --all")
	})
}
