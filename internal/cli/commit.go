package cli

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/protocol"
)

func (a *app) commitCommand() *cobra.Command {
	return a.writeCommand(&cobra.Command{
		Use: "commit [FILE]", Short: "Apply a list of ops, whole or not at all",
		Long: `Apply ops as one commit. The input is a JSON list of them, or JSON Lines with
one on each line. With no ops, nothing is committed and nothing is printed.`,
		Example: `  echo '[{"op":"delete","collection":"todos","key":"a"},
         {"op":"incr","collection":"stats","key":"todos","field":"done"}]' | hostd commit`,
		Args: cobra.MaximumNArgs(1),
	}, func(ctx context.Context, args []string) ([]hostd.Op, error) {
		data, err := readInput(ctx, append(args, "-")[0])
		if err != nil {
			return nil, err
		}
		return parseOps(data)
	})
}

func parseOps(data []byte) (ops []hostd.Op, err error) {
	if jsontext.Value(data).Kind() == '[' {
		if err := protocol.DecodeStrict(data, &ops); err != nil {
			return nil, invalid("a commit is a JSON list of ops, or JSON Lines with one on each line: %v", err)
		}
		return ops, nil
	}
	for in := jsontext.NewDecoder(bytes.NewBuffer(data)); len(ops) <= protocol.MaxOps; {
		from := in.InputOffset()
		value, err := in.ReadValue()
		if errors.Is(err, io.EOF) {
			break
		}
		var op hostd.Op
		if err == nil {
			err = protocol.DecodeStrict(value, &op)
		}
		if err != nil {
			start := len(data) - len(bytes.TrimLeft(data[from:], " \t\r\n"))
			return nil, invalid("line %d is not an op: %v", 1+bytes.Count(data[:start], []byte("\n")), err)
		}
		ops = append(ops, op)
	}
	return ops, nil
}
