package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
)

func (a *app) settingsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "settings", Short: "Show or change the database's durability and retention",
		Example: "  hostd settings\n  hostd settings --durability normal --log-commits 10000", Args: cobra.NoArgs,
	}
	var change hostd.Settings
	cmd.Flags().StringVar((*string)(&change.Durability), "durability", "", "full, or normal, where power loss may undo the last commits")
	cmd.Flags().Int64Var(&change.LogCommits, "log-commits", 0, "how many commits the log keeps")
	cmd.Flags().Int64Var(&change.LogBytes, "log-bytes", 0, "how many bytes the log keeps")
	cmd.Flags().DurationVar(&change.Receipts, "receipts", 0, "how long ids given with --id are remembered")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		mode := hostd.OneShot()
		if change == (hostd.Settings{}) {
			mode = hostd.ReadOnly()
		}
		return a.once(cmd, func(ctx context.Context, db *hostd.DB) error {
			if change != (hostd.Settings{}) {
				a.written = "the settings were stored"
			}
			s, err := db.Settings(ctx)
			if err != nil {
				return err
			}
			return a.out.Show(struct {
				Durability hostd.Durability `json:"durability"`
				LogCommits int64            `json:"logCommits"`
				LogBytes   int64            `json:"logBytes"`
				ReceiptsMs int64            `json:"receiptsMs"`
			}{s.Durability, s.LogCommits, s.LogBytes, s.Receipts.Milliseconds()},
				[]string{"DURABILITY", "LOG COMMITS", "LOG BYTES", "RECEIPTS"},
				[]string{string(s.Durability), itoa(s.LogCommits), itoa(s.LogBytes), s.Receipts.String()})
		}, mode, hostd.WithSettings(change))
	}
	return cmd
}
