package cli

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/protocol"
)

func (a *app) commitCommand() *cobra.Command {
	return a.writeCommand(&cobra.Command{
		Use: "commit [FILE]", Short: "Apply a list of ops, whole or not at all",
		Long: `Apply ops as one commit. The input is a JSON list of them, or JSON Lines with
one on each line. With no ops, nothing is committed and nothing is printed.`,
		Example: `  echo '[{"op":"delete","collection":"todos","key":"a"},
         {"op":"incr","collection":"stats","key":"todos","field":"done"}]' | hostd commit`,
		Args: cobra.MaximumNArgs(1),
	}, func(ctx context.Context, args []string) ([]hostd.Op, error) {
		data, err := readInput(ctx, append(args, "-")[0])
		if err != nil {
			return nil, err
		}
		return parseOps(data)
	})
}

func parseOps(data []byte) (ops []hostd.Op, err error) {
	if jsontext.Value(data).Kind() == '[' {
		if err := protocol.DecodeStrict(data, &ops); err != nil {
			return nil, invalid("a commit is a JSON list of ops, or JSON Lines with one on each line: %v", err)
		}
		return ops, nil
	}
	return decodeLines[hostd.Op](data, "an op", protocol.MaxOps+1)
}
