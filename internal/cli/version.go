package cli

import (
	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
)

// release is set by scripts/package, through the linker. Other builds go by the module's version.
var release string

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the build, format, protocol and SQLite versions", Example: "  hostd version", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			b := hostd.Build()
			if release != "" {
				b.Version = release
			}
			return a.out.Show(b, []string{"VERSION", "FORMAT", "PROTOCOL", "SQLITE"}, []string{b.Version, itoa(b.Format), itoa(b.Protocol), b.SQLite})
		},
	}
}
