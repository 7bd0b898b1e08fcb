package cli

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/cli/term"
	"github.com/hostd/hostd/internal/protocol"
)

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
