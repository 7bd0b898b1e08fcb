package cli

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/protocol"
)

func (a *app) publishCommand() *cobra.Command {
	return &cobra.Command{
		Use: "publish CHANNEL JSON|-", Short: "Send a message to those who listen on a channel",
		Long:    "Send any JSON value to those who listen on a channel now. Nothing is stored,\nand it is no error if nobody listens.",
		Example: `  hostd publish builds '{"done":true}'`, Args: cobra.ExactArgs(2), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			value := json.RawMessage(args[1])
			if args[1] == "-" {
				value, err = readInput(cmd.Context(), "-")
			}
			if err = cmp.Or(err, protocol.CheckText("channel", args[0], protocol.MaxName)); err == nil {
				value, err = protocol.CheckValue(value) // bad input creates no database
			}
			if err != nil {
				return err
			}
			return a.once(cmd, func(ctx context.Context, db *hostd.DB) error { return db.Publish(ctx, args[0], value) }, hostd.OneShot())
		},
	}
}
