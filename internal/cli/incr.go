package cli

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
)

func (a *app) incrCommand() *cobra.Command {
	return a.rowCommand(&cobra.Command{
		Use: "incr COLLECTION KEY FIELD [BY]", Short: "Add to a number in a row",
		Example: "  hostd incr stats today visits\n  hostd incr stock milk litres -0.5", Args: cobra.RangeArgs(3, 4),
	}, func(_ context.Context, args []string) (hostd.Op, error) {
		op := hostd.Incr(args[0], args[1], args[2], 1)
		if len(args) == 4 {
			if op.By = json.Number(strings.TrimPrefix(args[3], "+")); op.By == "" {
				return op, invalid("BY is empty: give a number")
			}
		}
		return op, nil
	})
}
