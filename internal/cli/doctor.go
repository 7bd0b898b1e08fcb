package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/cli/term"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use: "doctor", Short: "Check the filesystem, locks, WAL and integrity",
		Long:    "Check the database and its surroundings, and give a remedy for each fault. It changes\nnothing, and exits with 1 if it finds any.",
		Example: "  hostd doctor --db app.db", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			findings, err := hostd.Diagnose(cmd.Context(), a.path)
			for _, f := range findings {
				if err == nil {
					err = a.showFinding(f)
				}
			}
			if err == nil && slices.ContainsFunc(findings, func(f hostd.Finding) bool { return !f.OK }) {
				return exitCode{code: 1}
			}
			return err
		},
	}
}

// showFinding uses no table, which would cut the remedy short.
func (a *app) showFinding(f hostd.Finding) (err error) {
	switch {
	case !a.out.Tables():
		return a.out.JSON(f)
	case f.OK:
		_, err = fmt.Fprintf(a.out, "ok     %-18s %s\n", f.Check, term.Escape(f.Detail))
	default:
		_, err = fmt.Fprintf(a.out, "%s  %-18s %s\n       remedy: %s\n", a.out.Bold("FAULT"), f.Check, term.Escape(f.Detail), term.Escape(f.Remedy))
	}
	return err
}
