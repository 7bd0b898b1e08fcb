package term

import (
	"cmp"
	"context"
	"iter"
	"os"

	"github.com/hostd/hostd/internal/spool"
)

// Spooled passes on values that are streamed from inside a read. What is printed
// meanwhile goes through a [spool.Writer] with this limit.
func Spooled[T any](ctx context.Context, o *Output, limit int64, values iter.Seq2[T, error]) iter.Seq2[T, error] {
	if info, err := os.Stdout.Stat(); err == nil && info.Mode().IsRegular() {
		return values
	}
	return func(yield func(T, error) bool) {
		var none T
		if err := o.Flush(); err != nil {
			yield(none, err)
			return
		}
		s := spool.New(ctx, os.Stdout, limit)
		o.Reset(s)
		defer o.Reset(os.Stdout)
		more := true
		for value, err := range values {
			if more = yield(value, err); !more {
				break
			}
		}
		if err := cmp.Or(o.Flush(), s.Drain()); err != nil && more {
			yield(none, err)
		}
	}
}
