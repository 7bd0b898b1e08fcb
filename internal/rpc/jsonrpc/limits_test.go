package jsonrpc

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
)

func TestOpenRequestsAreBoundedByWhatTheyTakeOnceDecoded(t *testing.T) {
	const lines = 12
	for name, test := range map[string]struct {
		params string
		open   int
	}{
		"long text":   {`"` + strings.Repeat("x", 9<<20) + `"`, 10},
		"short items": {"[" + strings.Repeat("{},", 100_000) + "{}]", 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				line, open := `{"jsonrpc":"2.0","method":"m","params":`+test.params+"}\n", make(chan *Request, lines)
				go func() {
					_ = NewConn(io.Discard, nil).Serve(strings.NewReader(strings.Repeat(line, lines)), func(r *Request) { open <- r })
				}()
				if synctest.Wait(); len(open) != test.open {
					t.Errorf("%d requests are open, want %d", len(open), test.open)
				}
				for range lines {
					(<-open).Reply(nil)
				}
			})
		})
	}
}
