package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/cli/term"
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

func (a *app) listenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "listen CHANNEL", Short: "Print the messages on a channel",
		Long:    "Print the messages that others publish on a channel, until interrupted.\nA line on stderr says when it has begun to listen.",
		Example: "  hostd listen builds\n  hostd listen builds --count 1 | jq .value", Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	count := cmd.Flags().Uint("count", 0, "exit after `N` messages")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := protocol.CheckText("channel", args[0], protocol.MaxName); err != nil {
			return err
		}
		db, err := a.open(cmd) // a full member, since messages need a leader to carry them
		if err != nil {
			return err
		}
		messages, err := db.Listen(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "hostd: listening on %s\n", term.Escape(args[0]))
		var heard uint
		for message, err := range messages {
			if err == nil {
				err = cmp.Or(a.showMessage(message), a.out.Flush())
			}
			if heard++; err != nil || heard == *count {
				return err
			}
		}
		return nil
	}
	return cmd
}

func (a *app) showMessage(message hostd.Message) error {
	if !a.out.Tables() {
		return a.out.JSON(message)
	}
	_, err := fmt.Fprintf(a.out, "%s  %s  %s\n", time.Now().Format(time.TimeOnly), term.Escape(message.From), term.Escape(string(message.Value)))
	return err
}
