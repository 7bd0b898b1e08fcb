package cli

import (
	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
)

func (a *app) putCommand() *cobra.Command {
	return a.documentCommand("put", "Create or replace a row", "  hostd put todos a '{\"title\":\"milk\"}'\n  hostd put todos b - < b.json", hostd.Put)
}
