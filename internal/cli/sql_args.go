package cli

import (
	"encoding/json"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd/internal/protocol"
)

// sqlArgs are the values of --arg and --argjson, in the order given.
type sqlArgs struct {
	cmd *cobra.Command
	// after has them by the number of plain words that came before.
	after map[int][]any
}

func addSQLArgFlags(cmd *cobra.Command) sqlArgs {
	args := sqlArgs{cmd, map[int][]any{}}
	cmd.Flags().Func("arg", "bind this `text` to the next ?", func(text string) error {
		if !utf8.ValidString(text) {
			return errors.New(`it is not UTF-8: give bytes as --argjson '{"blob":"BASE64"}'`)
		}
		args.add(protocol.AppendSQLValue(nil, text))
		return nil
	})
	cmd.Flags().Func("argjson", "bind this `JSON` value to the next ?", func(text string) error {
		value, err := protocol.CheckValue([]byte(text))
		if err == nil {
			_, err = protocol.SQLArg(value)
		}
		args.add(value)
		return err
	})
	return args
}

// add is called while the flags are parsed, when NArg counts the words so far.
func (a sqlArgs) add(value json.RawMessage) {
	place := a.cmd.Flags().NArg()
	a.after[place] = append(a.after[place], value)
}

// merge returns all arguments. The first words, up to skip, are none.
func (a sqlArgs) merge(words []string, skip int) []any {
	all := a.after[0]
	for i, word := range words {
		if i >= skip {
			all = append(all, plainSQLArg(word))
		}
		all = append(all, a.after[i+1]...)
	}
	return all
}

func plainSQLArg(word string) json.RawMessage {
	if value, err := protocol.CheckValue([]byte(word)); err == nil && strings.TrimSpace(word) == word {
		if _, err := protocol.SQLValue(value); err == nil {
			return value
		}
	}
	return protocol.AppendSQLValue(nil, word)
}
