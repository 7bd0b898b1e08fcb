package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
)

func (a *app) insertCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "insert COLLECTION KEY|--generate-key JSON|-", Short: "Create a row; a conflict if its key exists",
		Example: "  hostd insert users ann '{\"admin\":true}'\n  hostd insert tasks --generate-key '{\"title\":\"milk\"}'",
	}
	generate := cmd.Flags().Bool("generate-key", false, "make a key that sorts by time; the receipt has it")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if *generate {
			return cobra.ExactArgs(2)(cmd, args)
		}
		return cobra.ExactArgs(3)(cmd, args)
	}
	return a.documentCommand(cmd, func(ctx context.Context, args []string) (hostd.Op, error) {
		document, err := readDocument(ctx, args[len(args)-1:])
		if *generate {
			return hostd.Add(args[0], document), err
		}
		return hostd.Insert(args[0], args[1], document), err
	})
}
