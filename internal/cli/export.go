package cli

import (
	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/cli/term"
)

func (a *app) exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "export COLLECTION", Short: "Print a collection's documents as JSON Lines",
		Long: `Print a collection's documents as JSON Lines, by key, as they were at one version.
Keys and metadata are left out: hostd query prints those too.`,
		Example: "  hostd export todos > todos.jsonl", Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeCollection,
	}
	at := addAtFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		db, err := a.open(cmd, hostd.ReadOnly())
		if err != nil {
			return err
		}
		for row, err := range term.Spooled(cmd.Context(), a.out, 0, at(rawRows(db, args[0])).All(cmd.Context())) {
			if err == nil {
				err = a.out.RawJSON(row.Value)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	return cmd
}
