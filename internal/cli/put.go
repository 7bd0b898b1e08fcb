package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
)

func (a *app) putCommand() *cobra.Command {
	return a.documentCommand(&cobra.Command{
		Use: "put COLLECTION KEY JSON|-", Short: "Create or replace a row", Args: cobra.ExactArgs(3),
		Example: "  hostd put todos a '{\"title\":\"milk\"}'\n  hostd put todos b - < b.json\n  hostd put sessions s1 '{}' --ttl 30m",
	}, func(ctx context.Context, args []string) (hostd.Op, error) {
		document, err := readDocument(ctx, args[2:])
		return hostd.Put(args[0], args[1], document), err
	})
}
