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
	cmd.ValidArgsFunction = a.completeCollection
	return a.writeCommand(cmd, func(ctx context.Context, args []string) ([]hostd.Op, error) {
		op, err := build(ctx, args)
		return []hostd.Op{op}, err
	})
}

func (a *app) documentCommand(name, short, example string, op func(collection, key string, value any) hostd.Op) *cobra.Command {
	return a.rowCommand(&cobra.Command{
		Use: name + " COLLECTION KEY JSON|-", Short: short, Example: example, Args: cobra.ExactArgs(3),
	}, func(ctx context.Context, args []string) (_ hostd.Op, err error) {
		document := json.RawMessage(args[2])
		if args[2] == "-" {
			document, err = readInput(ctx, "-")
		}
		return op(args[0], args[1], document), err
	})
}
