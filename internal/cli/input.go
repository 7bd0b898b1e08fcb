package cli

import (
	"context"
	"fmt"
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
	return consumeInput(ctx, name, func(text io.Reader) ([]byte, error) {
		data, err := io.ReadAll(io.LimitReader(text, maxInput+1))
		switch {
		case err != nil:
			return nil, invalid("%v", err)
		case len(data) > maxInput:
			return nil, invalid("the input is past the limits of 16 MiB for a document and 64 MiB for a commit")
		}
		return data, nil
	})
}

// consumeInput passes consume the text of a file, or of standard input for "-", and waits for it until ctx ends.
func consumeInput[T any](ctx context.Context, name string, consume func(text io.Reader) (T, error)) (none T, _ error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() { // neither opening a pipe nor reading from one can be cancelled
		file, err := openInput(name)
		if err != nil {
			done <- result{err: invalid("%v", err)}
			return
		}
		defer file.Close()
		value, err := consume(asText(file))
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func openInput(name string) (io.ReadCloser, error) {
	if name == "-" {
		return io.NopCloser(os.Stdin), nil
	}
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a directory", name)
	}
	return os.Open(name)
}
