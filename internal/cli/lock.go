package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/cli/term"
	"github.com/hostd/hostd/internal/rpc"
)

func (a *app) lockCommand() *cobra.Command {
	cmd := wrapper(&cobra.Command{
		Use: "lock NAME -- COMMAND...", Short: "Run a command while holding a named lock",
		Long: `Wait for a named lock, for at most --timeout, and run a command while holding it.
Exits as the command does, or with 125 if the lock was not had.`,
		Example: "  hostd lock deploy -- ./deploy.sh\n  hostd lock cache --shared --try -- make test",
	})
	shared := cmd.Flags().Bool("shared", false, "keep out only those who want the lock for themselves")
	try := cmd.Flags().Bool("try", false, "fail at once if the lock is not free")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.once(cmd, func(ctx context.Context, db *hostd.DB) error {
			lock, err := rpc.TakeLock(ctx, db, args[0], *shared, *try)
			if err != nil {
				return err
			}
			running, stop := context.WithCancel(cmd.Context())
			defer stop()
			go func() {
				if err := rpc.AwaitLockLoss(running, lock, args[0]); err != nil {
					fmt.Fprintln(os.Stderr, "hostd:", term.Escape(err.Error()))
				}
			}()
			// A stopped holder keeps its lock, so no successor need reach the command.
			return runChild(running, args[1:], "", "HOSTD_DB="+db.Path())
		}, hostd.OneShot())
	}
	return cmd
}
