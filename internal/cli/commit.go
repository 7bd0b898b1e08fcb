package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/protocol"
)

func (a *app) commitCommand() *cobra.Command {
	return a.writeCommand(&cobra.Command{
		Use: "commit [FILE]", Short: "Apply a JSON list of ops, whole or not at all",
		Example: `  echo '[{"op":"delete","collection":"todos","key":"a"},
         {"op":"incr","collection":"stats","key":"todos","field":"done"}]' | hostd commit`,
		Args: cobra.MaximumNArgs(1),
	}, func(ctx context.Context, args []string) (ops []hostd.Op, err error) {
		data, err := readInput(ctx, append(args, "-")[0])
		if err == nil {
			if err = protocol.DecodeStrict(data, &ops); err != nil {
				err = invalid("a commit is a JSON list of ops: %v", err)
			}
		}
		return ops, err
	})
}
