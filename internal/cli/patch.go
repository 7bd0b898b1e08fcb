package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
)

func (a *app) patchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "patch COLLECTION KEY JSON|-", Short: "Replace or remove some top-level fields of a row",
		Example: "  hostd patch todos a '{\"done\":true}' --if-version 7\n  hostd patch todos a --unset due --if-exists",
	}
	unset := addUnsetFlag(cmd)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(*unset) > 0 {
			return cobra.RangeArgs(2, 3)(cmd, args)
		}
		return cobra.ExactArgs(3)(cmd, args)
	}
	return a.documentCommand(cmd, func(ctx context.Context, args []string) (hostd.Op, error) {
		fields, err := readDocument(ctx, args[2:])
		return hostd.Op{Kind: hostd.OpPatch, Collection: args[0], Key: args[1], Value: fields, Unset: *unset}, err
	})
}

func addUnsetFlag(cmd *cobra.Command) *[]string {
	return cmd.Flags().StringArray("unset", nil, "remove this top-level `field`; give it once for each")
}
