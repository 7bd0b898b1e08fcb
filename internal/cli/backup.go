package cli

import (
	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
)

func (a *app) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use: "backup FILE", Short: "Copy the database to a new file, while others write",
		Example: "  hostd backup app-$(date +%F).db", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			db, err := a.open(cmd, hostd.ReadOnly())
			if err != nil {
				return err
			}
			version, err := db.Backup(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return a.out.Show(struct {
				Path    string `json:"path"`
				Version int64  `json:"version"`
			}{args[0], version}, []string{"BACKUP", "VERSION"}, []string{args[0], itoa(version)})
		},
	}
}
