package cli

import (
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// wordMark hides an argument from the flag parser. No real argument can contain it.
const wordMark = "\x00"

// notAFlag matches a negative number, and SQL that starts with a comment.
var notAFlag = regexp.MustCompile(`^-\d|^--[^=]*\s|^--=`)

// protectWords marks the arguments, such as the -5 of incr, that would be taken for flags.
func protectWords(root *cobra.Command, args []string) []string {
	args = slices.Clone(args)
	cmd, _, _ := root.Find(args)
	for i := 1; i < len(args) && args[i-1] != "--"; i++ {
		if !notAFlag.MatchString(args[i]) {
			continue
		}
		name, isFlag := strings.CutPrefix(args[i-1], "--")
		if flag := cmd.Flag(name); !isFlag || flag == nil || flag.NoOptDefVal != "" {
			args[i] = wordMark + args[i]
		}
	}
	return args
}
