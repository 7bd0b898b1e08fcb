package cli

import (
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
)

// filterFlags is --where, with the values of its question marks.
type filterFlags struct {
	text   string
	values []any
}

func addFilterFlags(cmd *cobra.Command, usage string) *filterFlags {
	f := &filterFlags{}
	cmd.Flags().StringVar(&f.text, "where", "", usage)
	cmd.Flags().Func("arg", "the `text` for the filter's next ?", func(text string) error {
		f.values = append(f.values, text)
		return nil
	})
	cmd.Flags().Func("argjson", "the `JSON` value for the filter's next ?", func(text string) error {
		f.values = append(f.values, json.RawMessage(text))
		return nil
	})
	return f
}

// check refuses an empty --where, which an unset shell variable would make of any filter.
func (f *filterFlags) check(cmd *cobra.Command) error {
	if f.text == "" && cmd.Flags().Changed("where") {
		return invalid("--where is empty")
	}
	return hostd.Query{Where: f.text, Args: f.values}.Validate()
}

// addSchemaFlag returns a function that gives the commit options for --if-schema.
func addSchemaFlag(cmd *cobra.Command) func() []hostd.CommitOption {
	version := cmd.Flags().Int64("if-schema", 0, "fail unless the collection is at this schema `version`")
	return func() []hostd.CommitOption {
		if !cmd.Flags().Changed("if-schema") {
			return nil
		}
		return []hostd.CommitOption{hostd.IfSchema(*version)}
	}
}
