package cli

import (
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// numberMark hides a negative number from the flag parser. No real argument can contain it.
const numberMark = "\x00"

var negativeNumber = regexp.MustCompile(`^-\d`)

// protectNumbers marks the arguments, such as the -5 of incr, that would be taken for flags.
func protectNumbers(root *cobra.Command, args []string) []string {
	args = slices.Clone(args)
	cmd, _, _ := root.Find(args)
	for i := 1; i < len(args) && args[i-1] != "--"; i++ {
		if !negativeNumber.MatchString(args[i]) {
			continue
		}
		name, isFlag := strings.CutPrefix(args[i-1], "--")
		if flag := cmd.Flag(name); !isFlag || flag == nil || flag.NoOptDefVal != "" {
			args[i] = numberMark + args[i]
		}
	}
	return args
}
