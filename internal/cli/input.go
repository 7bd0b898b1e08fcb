package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/hostd/hostd/internal/protocol"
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

// decodeLines decodes JSON Lines, up to limit of them. what names a value in errors.
func decodeLines[T any](data []byte, what string, limit int) (values []T, _ error) {
	for in := jsontext.NewDecoder(bytes.NewBuffer(data)); len(values) < limit; {
		from := in.InputOffset()
		text, err := in.ReadValue()
		if errors.Is(err, io.EOF) {
			break
		}
		var value T
		if err == nil {
			err = protocol.DecodeStrict(text, &value)
		}
		if err != nil {
			start := len(data) - len(bytes.TrimLeft(data[from:], " \t\r\n"))
			return nil, invalid("line %d is not %s: %v", 1+bytes.Count(data[:start], []byte("\n")), what, err)
		}
		values = append(values, value)
	}
	return values, nil
}
