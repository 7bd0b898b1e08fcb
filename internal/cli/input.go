package cli

import (
	"context"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxInput bounds one JSON text: a commit of 64 MiB, with room for its spelling.
const maxInput = 80 << 20

// asText honours a byte-order mark, as Windows tools write one.
func asText(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// readInput reads a file, or standard input for "-", until ctx ends.
func readInput(ctx context.Context, name string) ([]byte, error) {
	type result struct {
		data []byte
		err  error
	}
	done := make(chan result, 1)
	go func() { // a read from a terminal or a pipe cannot be cancelled
		data, err := readAll(name)
		done <- result{data, err}
	}()
	select {
	case r := <-done:
		return r.data, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func readAll(name string) ([]byte, error) {
	file := os.Stdin
	if name != "-" {
		var err error
		if file, err = os.Open(name); err != nil {
			return nil, invalid("%v", err)
		}
		defer file.Close()
	}
	data, err := io.ReadAll(io.LimitReader(asText(file), maxInput+1))
	switch {
	case err != nil:
		return nil, invalid("%v", err)
	case len(data) > maxInput:
		return nil, invalid("the input is past the limits of 16 MiB for a document and 64 MiB for a commit")
	}
	return data, nil
}
