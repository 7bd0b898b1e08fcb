package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/cli/term"
)

func (a *app) outboxCommand() *cobra.Command {
	var which hostd.OutboxSelection
	list := func(cmd *cobra.Command, _ []string) error {
		return a.once(cmd, func(_ context.Context, db *hostd.DB) error {
			return term.ShowStream(a.out, db.Outbox(cmd.Context(), which.Scope), []string{"ID", "SCOPE", "STATE", "OPS", "WHY"}, outboxRow)
		}, hostd.ReadOnly())
	}
	cmd := &cobra.Command{
		Use: "outbox", Short: "List, retry and discard writes that the upstream has not confirmed",
		Example: "  hostd outbox\n  hostd outbox retry --force ID\n  hostd outbox discard --all", Args: cobra.NoArgs, RunE: list,
	}
	cmd.PersistentFlags().StringVar(&which.Scope, "scope", "", "only the scope of this `name`")

	change := func(name, done, short string, do func(*hostd.DB, context.Context, hostd.OutboxSelection) (int, error)) *cobra.Command {
		cmd := &cobra.Command{
			Use: name + " ID... | --all", Short: short, Example: "  hostd outbox " + name + " --all",
			RunE: func(cmd *cobra.Command, ids []string) error {
				if which.IDs = ids; which.Blocked == (len(ids) > 0) {
					return invalid("outbox %s takes either ids, from `hostd outbox`, or --all", name)
				}
				return a.once(cmd, func(ctx context.Context, db *hostd.DB) error {
					count, err := do(db, ctx, which)
					if err != nil {
						return err
					}
					a.written = done + " " + itoa(count)
					return a.out.Show(map[string]int{done: count}, nil, []string{done + " " + itoa(count)})
				}, hostd.OneShot(), hostd.MustExist())
			},
		}
		cmd.Flags().BoolVar(&which.Blocked, "all", false, "all that are blocked")
		return cmd
	}
	var force bool
	retry := change("retry", "retried", "Send blocked transactions again", func(db *hostd.DB, ctx context.Context, which hostd.OutboxSelection) (int, error) {
		if force {
			return db.ForceOutbox(ctx, which)
		}
		return db.RetryOutbox(ctx, which)
	})
	retry.Flags().BoolVar(&force, "force", false, "drop their preconditions, so that this machine's writes win")

	cmd.AddCommand(
		&cobra.Command{Use: "list", Short: "List the outbox", Example: "  hostd outbox list | jq .error", Args: cobra.NoArgs, RunE: list},
		retry,
		change("discard", "discarded", "Drop transactions, and roll their rows back", (*hostd.DB).DiscardOutbox),
		&cobra.Command{
			Use: "wait VERSION", Short: "Wait until the upstream has confirmed a commit",
			Example: `  hostd outbox wait "$(hostd put todos a '{}' | jq .version)"`, Args: cobra.ExactArgs(1),
			RunE: func(cmd *cobra.Command, args []string) error {
				version, err := strconv.ParseInt(args[0], 10, 64)
				if err != nil {
					return invalid("%q is not the version from a receipt", args[0])
				}
				return a.once(cmd, func(ctx context.Context, db *hostd.DB) error { return db.WaitConfirmed(ctx, version) }, hostd.ReadOnly())
			},
		},
		&cobra.Command{
			Use: "aside", Short: "List the upstream's rows that are kept aside", Example: "  hostd outbox aside", Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error {
				return a.once(cmd, func(_ context.Context, db *hostd.DB) error {
					return term.ShowStream(a.out, db.KeptAside(cmd.Context(), which.Scope), []string{"SCOPE", "COLLECTION", "KEY", "WHY"},
						func(k hostd.KeptAside) []string { return []string{k.Scope, k.Collection, k.Key, k.Reason} })
				}, hostd.ReadOnly())
			},
		},
	)
	return cmd
}

func outboxRow(o hostd.OutboxEntry) []string {
	var ops []string
	for _, op := range o.Ops[:min(len(o.Ops), 2)] {
		ops = append(ops, fmt.Sprintf("%s %s %s", op.Kind, op.Collection, op.Key))
	}
	if more := len(o.Ops) - len(ops); more > 0 {
		ops = append(ops, fmt.Sprintf("%d more", more))
	}
	why := ""
	if o.Err != nil {
		why = o.Err.Code
	}
	return []string{o.ID, o.Scope, o.State, strings.Join(ops, ", "), why}
}
