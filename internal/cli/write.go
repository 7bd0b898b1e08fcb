package cli

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
)

// writeCommand completes a command that commits the ops built from its arguments.
func (a *app) writeCommand(cmd *cobra.Command, build func(ctx context.Context, args []string) ([]hostd.Op, error)) *cobra.Command {
	id := cmd.Flags().String("id", "", "the commit's id: the same ops under it apply only once")
	ifSchema := addSchemaFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ops, err := build(cmd.Context(), args)
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("id") && *id == "" {
			return invalid("--id is empty")
		}
		if len(ops) == 0 {
			return nil
		}
		options := append(ifSchema(), hostd.WithID(*id))
		if cmd.Flags().Changed("if-version") {
			version, _ := cmd.Flags().GetInt64("if-version")
			options = append(options, hostd.IfVersion(version))
		}
		if exists, _ := cmd.Flags().GetBool("if-exists"); exists {
			options = append(options, hostd.IfExists())
		}
		if cmd.Flags().Changed("ttl") {
			ttl, _ := cmd.Flags().GetDuration("ttl")
			options = append(options, hostd.WithTTL(ttl))
		}
		return a.commit(cmd, ops, options...)
	}
	return cmd
}

// commit commits once and prints the receipt. Bad ops create no database.
func (a *app) commit(cmd *cobra.Command, ops []hostd.Op, options ...hostd.CommitOption) error {
	if err := hostd.Validate(ops, options...); err != nil {
		return err
	}
	return a.once(cmd, func(ctx context.Context, db *hostd.DB) error {
		receipt, err := db.Commit(ctx, ops, options...)
		if err != nil {
			return err
		}
		a.committed(receipt)
		return a.showReceipt(receipt)
	}, hostd.OneShot())
}

func (a *app) showReceipt(receipt hostd.Receipt) error {
	header, row := []string{"VERSION", "ID"}, []string{itoa(receipt.Version), receipt.ID}
	if receipt.Duplicate {
		header, row = append(header, "DUPLICATE"), append(row, "yes")
	}
	if receipt.Results != nil {
		var results []string
		for _, result := range receipt.Results {
			results = append(results, string(result))
		}
		header, row = append(header, "RESULT"), append(row, strings.Join(results, ", "))
	}
	return a.out.Show(receipt, header, row)
}

// rowCommand is writeCommand for one op on one row.
func (a *app) rowCommand(cmd *cobra.Command, build func(ctx context.Context, args []string) (hostd.Op, error)) *cobra.Command {
	cmd.Flags().Int64("if-version", 0, "fail unless the row has this `version`; 0: unless it is missing")
	if cmd.Name() != "insert" {
		cmd.Flags().Bool("if-exists", false, "fail if the row is missing")
	}
	cmd.ValidArgsFunction = a.completeCollection
	return a.writeCommand(cmd, func(ctx context.Context, args []string) ([]hostd.Op, error) {
		op, err := build(ctx, args)
		return []hostd.Op{op}, err
	})
}

// documentCommand is rowCommand for an op that can give its row an expiry.
func (a *app) documentCommand(cmd *cobra.Command, build func(ctx context.Context, args []string) (hostd.Op, error)) *cobra.Command {
	cmd.Flags().Duration("ttl", 0, "have the row expire after this `time`, such as 30m")
	return a.rowCommand(cmd, build)
}

// readDocument returns the first of args, which for - is standard input, or nil if there is none.
func readDocument(ctx context.Context, args []string) (json.RawMessage, error) {
	if len(args) == 0 {
		return nil, nil
	} else if args[0] == "-" {
		return readInput(ctx, "-")
	}
	return json.RawMessage(args[0]), nil
}
