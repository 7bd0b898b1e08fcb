package cli

import (
	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
)

func (a *app) patchCommand() *cobra.Command {
	return a.documentCommand("patch", "Replace some top-level fields of a row", `  hostd patch todos a '{"done":true}' --if-version 7`, hostd.Patch)
}
