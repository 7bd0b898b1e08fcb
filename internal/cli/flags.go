package cli

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/jsondoc"
	"github.com/hostd/hostd/internal/protocol"
)

// filterFlags is --where, with the values of its question marks.
type filterFlags struct {
	text   string
	values []any
}

func addFilterFlags(cmd *cobra.Command, usage string) *filterFlags {
	f := &filterFlags{}
	cmd.Flags().StringVar(&f.text, "where", "", usage)
	cmd.Flags().Func("arg", "the `text` for the next ?", func(text string) error {
		f.values = append(f.values, text)
		return nil
	})
	cmd.Flags().Func("argjson", "the `JSON` value for the next ?", func(text string) error {
		f.values = append(f.values, json.RawMessage(text))
		return nil
	})
	return f
}

func (f *filterFlags) check(cmd *cobra.Command) error {
	return cmp.Or(checkNotEmpty(cmd, "where"), hostd.Query{Where: f.text, Args: f.values}.Validate())
}

// checkNotEmpty refuses what an unset shell variable would make of such flags.
func checkNotEmpty(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
			return invalid("--%s is empty", name)
		}
	}
	return nil
}

// selectionFlags are those by which a write picks its rows.
type selectionFlags struct {
	*filterFlags
	cmd           *cobra.Command
	order         string
	limit, offset int
}

func addSelectionFlags(cmd *cobra.Command, usage string) *selectionFlags {
	f := &selectionFlags{filterFlags: addFilterFlags(cmd, usage), cmd: cmd}
	cmd.Flags().StringVar(&f.order, "order", "", "take the rows in the order of these `fields`")
	cmd.Flags().IntVar(&f.limit, "limit", 0, "take at most this many `rows`")
	cmd.Flags().IntVar(&f.offset, "offset", 0, "leave this many `rows` first")
	return f
}

func (f *selectionFlags) filters() bool { return f.cmd.Flags().Changed("where") || len(f.values) > 0 }

// narrows reports whether any of the flags but the filter's is given.
func (f *selectionFlags) narrows() bool {
	return slices.ContainsFunc([]string{"order", "limit", "offset"}, f.cmd.Flags().Changed)
}

// apply has an op pick those rows. The filter stays text, so that the member can hint at a slip in it.
func (f *selectionFlags) apply(op hostd.Op) (hostd.Op, error) {
	q := hostd.Query{Where: f.text, Args: f.values, OrderBy: f.order}
	if err := cmp.Or(checkNotEmpty(f.cmd, "where", "order"), q.Validate()); err != nil {
		return op, err
	}
	if op.Offset = f.offset; f.cmd.Flags().Changed("limit") {
		op.Limit = &f.limit
	}
	op.Where = jsondoc.AppendString(nil, cmp.Or(f.text, "true"))
	if f.order != "" {
		op.OrderBy = jsondoc.AppendString(nil, f.order)
	}
	for _, value := range f.values {
		arg, err := protocol.Marshal(value)
		if err != nil {
			return op, err
		}
		op.Args = append(op.Args, arg)
	}
	return op, nil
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
