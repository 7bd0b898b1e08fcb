package jsonrpc

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
)

func TestOpenRequestsAreBoundedByWhatTheyTakeOnceDecoded(t *testing.T) {
	if weight := weigh(make([]byte, 1<<20)); weight != 1<<20 {
		t.Errorf("1 MiB with no list weighs %d", weight)
	}
	synctest.Test(t, func(t *testing.T) {
		const lines, fit = 5, 3
		line := `{"jsonrpc":"2.0","method":"m","params":[` + strings.Repeat("{},", 100_000) + "{}]}\n"
		open := make(chan *Request, lines)
		go func() {
			_ = NewConn(io.Discard, nil).Serve(strings.NewReader(strings.Repeat(line, lines)), func(r *Request) { open <- r })
		}()
		if synctest.Wait(); len(open) != fit {
			t.Errorf("%d requests are open, want %d", len(open), fit)
		}
		for range lines {
			(<-open).Reply(nil)
		}
	})
}
