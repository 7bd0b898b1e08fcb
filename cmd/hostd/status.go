package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use: "status", Short: "Show the leader and the members", Example: "  hostd status\n  hostd status | jq .leader.pid", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.once(cmd, func(ctx context.Context, db *hostd.DB) error {
				status, err := db.Status(ctx)
				if err != nil {
					return err
				}
				if !a.out.tables() {
					return a.out.json(status)
				}
				_, err = fmt.Fprintln(a.out, strings.Join(append(a.statusLines(status), a.syncLines(status.Sync)...), "\n"))
				return err
			}, hostd.ReadOnly())
		},
	}
}

func (a *app) statusLines(status hostd.Status) []string {
	leader, mode := "none", string(status.Mode)
	if l := status.Leader; l != nil {
		if leader = fmt.Sprintf("pid %d, term %d", l.PID, l.Term); l.Stopped {
			leader += ", stopped"
		}
	}
	if status.Reason != "" {
		mode += ": " + status.Reason
	}
	lines := a.out.tableLines(nil, [][]string{
		{"path", status.Path}, {"database", status.Database}, {"version", itoa(status.Version)}, {"leader", leader}, {"mode", mode},
	})
	var members [][]string
	for _, m := range status.Members {
		members = append(members, []string{itoa(m.PID), m.Name, m.ID})
	}
	return append(append(lines, ""), a.out.tableLines([]string{"PID", "NAME", "MEMBER"}, members)...)
}
