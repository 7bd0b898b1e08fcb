package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/cli/proc"
	"github.com/hostd/hostd/internal/rundir"
	"github.com/hostd/hostd/internal/system"
)

func (a *app) leadCommand() *cobra.Command {
	cmd := wrapper(&cobra.Command{
		Use: "lead ROLE -- COMMAND...", Short: "Run a command in only one of the processes that offer it",
		Long: `Wait for a role, however long that takes, and run a command while holding it.
The command is ended if the role is lost or hostd is killed. hostd commands inside
it use the same database, and their commits are refused once another has the role.
Effects outside the database cannot be fenced.

With --every it goes on, also after the command has failed. With --try as well it
runs the command if that is due, and exits.

Exits as the command does, or with 125 if the role is lost or hostd itself fails.`,
		Example: "  hostd lead poll -- sh -c 'while sleep 60; do curl -s $URL | hostd put news latest -; done'\n" +
			"  hostd lead backup --every 1h -- ./backup.sh",
	})
	again := cmd.Flags().Bool("again", false, "after losing the role, wait for it and run the command again")
	var options hostd.LeadOptions
	cmd.Flags().BoolVar(&options.Try, "try", false, "fail at once if another has the role")
	cmd.Flags().DurationVar(&options.Every, "every", 0, "run the command once in each such `period`, across all processes")
	cmd.MarkFlagsMutuallyExclusive("try", "again")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("every") && options.Every <= 0 {
			return invalid("--every must be more than 0")
		}
		db, err := a.open(cmd)
		if err != nil {
			return err
		}
		file, err := system.Identify(db.Path())
		if err != nil {
			return err
		}
		role := args[0]
		ctx, withdraw := context.WithCancel(cmd.Context())
		defer withdraw()
		return db.LeadWith(ctx, role, options, func(held context.Context, term int64) error {
			guardPath := rundir.Of(db.Path()).GuardPath(role, file.Inode, term)
			err := runChild(held, args[1:], guardPath, "HOSTD_DB="+db.Path(), "HOSTD_ROLE_DB="+db.Path(), "HOSTD_ROLE="+role, "HOSTD_TERM="+itoa(term))
			lost := (held.Err() != nil || errors.Is(err, proc.ErrSuperseded)) && ctx.Err() == nil
			if lost {
				err = fmt.Errorf("lost role %q, and ended the command: %w", role, cmp.Or(context.Cause(held), err))
			} else if options.Every > 0 && !options.Try && ctx.Err() == nil {
				if exit, failed := errors.AsType[exitCode](err); failed {
					fmt.Fprintf(os.Stderr, "hostd: the command exited with %d, and runs again in the next period\n", exit.code)
					return nil
				}
				return err
			}
			if !*again {
				withdraw()
			}
			return err
		})
	}
	return cmd
}

// inheritFence fences the commits of a command that runs inside hostd lead.
func inheritFence(cmd *cobra.Command) error {
	role := os.Getenv("HOSTD_ROLE")
	if role == "" {
		return nil
	}
	term, err := strconv.ParseInt(os.Getenv("HOSTD_TERM"), 10, 64)
	if err != nil || term < 1 {
		return invalid("HOSTD_ROLE is set, so HOSTD_TERM must be its term, not %q", os.Getenv("HOSTD_TERM"))
	}
	path := cmp.Or(os.Getenv("HOSTD_ROLE_DB"), cmd.Flag("db").Value.String())
	cmd.SetContext(hostd.WithFence(cmd.Context(), path, role, term))
	return nil
}
