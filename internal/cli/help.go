package cli

import "github.com/spf13/cobra"

// finishBuiltins gives cobra's own commands examples, and has them refuse
// an unknown word as all others do.
func finishBuiltins(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Example = "  hostd help index add"
			cmd.Args = func(_ *cobra.Command, args []string) error {
				topic, rest, err := root.Find(args)
				if err != nil {
					return err
				}
				return cobra.NoArgs(topic, rest)
			}
		case "completion":
			cmd.Example = "  source <(hostd completion bash)"
			cmd.RunE = func(*cobra.Command, []string) error {
				return invalid("name the shell: hostd completion bash, zsh, fish or powershell")
			}
			for _, shell := range cmd.Commands() {
				shell.Example = "  hostd completion " + shell.Name() + " > hostd." + shell.Name()
			}
		}
	}
}
