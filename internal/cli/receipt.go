package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
)

func (a *app) receiptCommand() *cobra.Command {
	return &cobra.Command{
		Use: "receipt ID", Short: "Print what became of a commit",
		Long:    "Print the receipt of a commit. One that was rejected fails again in the same way.",
		Example: "  hostd receipt order-1042", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.once(cmd, func(ctx context.Context, db *hostd.DB) error {
				receipt, err := db.Receipt(ctx, args[0])
				if err != nil {
					return err
				}
				return a.showReceipt(receipt)
			}, hostd.ReadOnly())
		},
	}
}
