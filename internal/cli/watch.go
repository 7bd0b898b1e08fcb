package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/cli/term"
)

func (a *app) watchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "watch [COLLECTION]", Short: "Print commits as they happen",
		Long: `Print every commit, once and in order, until interrupted. Where the log no longer
reaches, a reset is printed instead: read afresh what you keep, and go on.`,
		Example: "  hostd watch todos\n  hostd watch --since 0 | jq .changes", Args: cobra.MaximumNArgs(1), ValidArgsFunction: a.completeCollection,
	}
	since := cmd.Flags().Int64("since", 0, "start after this `version` instead of now")
	database := cmd.Flags().String("database", "", "the `identity`, from status, of the database that --since belongs to")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options := []hostd.WatchOption{hostd.InDatabase(*database)}
		if cmd.Flags().Changed("since") {
			options = append(options, hostd.Since(*since))
		}
		if len(args) == 1 {
			options = append(options, hostd.InCollection(args[0]))
		}
		db, err := a.open(cmd, hostd.ReadOnly(), hostd.DeletingExpired())
		if err != nil {
			return err
		}
		for commit, err := range db.Watch(cmd.Context(), options...) {
			if err == nil {
				err = cmp.Or(a.showCommit(commit), a.out.Flush())
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	return cmd
}

func (a *app) showCommit(commit hostd.Commit) error {
	if !a.out.Tables() {
		return a.out.JSON(commit)
	}
	var lines []string
	for _, c := range commit.Changes {
		parts := []string{c.Collection, c.Key + c.Name, string(c.Value)}
		if c.Op == hostd.OpSQL {
			parts = c.Tables
		}
		lines = append(lines, fmt.Sprintf("%-8s  %s", c.Op, strings.Join(parts, "  ")))
	}
	if commit.Reset {
		lines = []string{"reset     the commits up to here cannot be had"}
	} else if lines == nil {
		lines = []string{"(no change)"}
	}
	width, _ := a.out.Size()
	for _, line := range lines {
		if _, err := fmt.Fprintln(a.out, term.Clip(fmt.Sprintf("%6d  %s", commit.Version, line), width)); err != nil {
			return err
		}
	}
	return nil
}
