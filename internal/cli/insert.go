package cli

import (
	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
)

func (a *app) insertCommand() *cobra.Command {
	return a.documentCommand("insert", "Create a row; a conflict if its key exists", `  hostd insert users ann '{"admin":true}'`, hostd.Insert)
}
