package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/cli/term"
)

func (a *app) getCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "get COLLECTION KEY", Short: "Print a row", Example: "  hostd get todos a | jq .value.title",
		Args: cobra.ExactArgs(2), ValidArgsFunction: a.completeCollection,
	}
	at := addAtFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.once(cmd, func(ctx context.Context, db *hostd.DB) error {
			row, err := at(rawRows(db, args[0])).Get(ctx, args[1])
			if err != nil {
				return err
			}
			return a.showRow(row)
		}, hostd.ReadOnly())
	}
	return cmd
}

// showRow shows a person the whole document, which a table would cut.
func (a *app) showRow(row hostd.Row[json.RawMessage]) error {
	header, cells := []string{"KEY", "VERSION"}, []string{row.Key, itoa(row.Version)}
	if row.Meta != nil {
		header, cells = append(header, "META"), append(cells, string(row.Meta))
	}
	if err := a.out.Show(row, header, cells); err != nil || !a.out.Tables() {
		return err
	}
	var document bytes.Buffer
	if err := json.Indent(&document, row.Value, "", "  "); err != nil {
		return err
	}
	_, err := fmt.Fprintln(a.out, term.EscapeLines(document.String()))
	return err
}
