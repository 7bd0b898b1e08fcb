package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
)

func (a *app) updateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "update COLLECTION --where FILTER [JSON|-]", Short: "Patch the rows that match, in one step",
		Long: "Patch the rows that match, in one step. The receipt's result lists them as patched; it is empty if none matched.",
		Example: `  hostd update tasks --where "state = 'ready'" --order 'priority desc' --limit 1 '{"state":"taken"}'
  hostd update tasks --where "state = 'done'" --unset owner`,
		Args: cobra.RangeArgs(1, 2), ValidArgsFunction: a.completeCollection,
	}
	rows, unset := addSelectionFlags(cmd, "patch the rows that match this `filter`"), addUnsetFlag(cmd)
	return a.writeCommand(cmd, func(ctx context.Context, args []string) (_ []hostd.Op, err error) {
		if !rows.filters() && !cmd.Flags().Changed("limit") {
			return nil, invalid("say which rows to update: --where or --limit; for all, --where true")
		}
		op := hostd.Op{Kind: hostd.OpUpdate, Collection: args[0], Unset: *unset}
		if op.Value, err = readDocument(ctx, args[1:]); err == nil {
			op, err = rows.apply(op)
		}
		return []hostd.Op{op}, err
	})
}
