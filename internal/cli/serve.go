package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/cli/term"
)

func (a *app) serveCommand() *cobra.Command {
	return &cobra.Command{
		Use: "serve", Short: "Stay a member until interrupted",
		Long: `Stay a member until interrupted. Nothing needs it, but with a leader at hand,
short commands share commits instead of taking turns at the file.`,
		Example: "  hostd serve &", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			db, err := a.open(cmd)
			if err == nil {
				err = serve(cmd.Context(), db)
			}
			if errors.Is(err, context.Canceled) {
				return nil
			}
			return err
		},
	}
}

// serve returns when ctx ends, or the file is deleted or replaced.
func serve(ctx context.Context, db *hostd.DB) error {
	status, err := db.Status(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "hostd: serving %s as %s, pid %d\n", term.Escape(db.Path()), status.Mode, os.Getpid())
	for check := time.Tick(2 * time.Second); !errors.Is(err, hostd.ErrReplaced); {
		select {
		case <-ctx.Done():
			return nil
		case <-check:
			_, err = db.Version(ctx)
		}
	}
	return err
}
