package writer

import (
	"context"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wait"
)

// txOwner is the goroutine that has an interactive transaction open. Knowing it only
// serves to turn a likely deadlock into an error; nothing else may depend on that.
type txOwner struct {
	// goroutine is its number. That is looked up once asked is notified, and set when found is closed.
	goroutine    string
	asked        wait.Signal
	found, ended chan struct{}
}

// goroutines gives the numbers of the calling goroutine and of the one that started it.
func goroutines() (self, parent string) {
	trace := string(debug.Stack()) // "goroutine 18 [running]: … created by main.f in goroutine 1 …"
	const startedBy = " in goroutine "
	_, _ = fmt.Sscanf(trace, "goroutine %s", &self)
	if i := strings.LastIndex(trace, startedBy); i >= 0 {
		_, _ = fmt.Sscan(trace[i+len(startedBy):], &parent)
	}
	return self, parent
}

// Interactive notes that the transaction stays open while its caller's code runs.
// A stack trace would cost as much as a short transaction. So the caller starts
// a goroutine, which can tell who started it if anyone asks.
func (t *Tx) Interactive() {
	o := &txOwner{asked: wait.NewSignal(), found: make(chan struct{}), ended: make(chan struct{})}
	t.writer.txOwner.Store(o)
	go func() {
		select {
		case <-o.ended:
		case <-o.asked:
			_, o.goroutine = goroutines()
			close(o.found)
		}
	}()
}

func (o *txOwner) isCaller() bool {
	o.asked.Notify()
	select {
	case <-o.ended:
		return false
	case <-o.found:
		self, _ := goroutines()
		return o.goroutine == self
	}
}

// CheckNotNested fails if the caller is about to wait for a transaction that it
// opened itself. It allows a second, in case another goroutine is to end it.
func (w *Writer) CheckNotNested(ctx context.Context) error {
	o := w.txOwner.Load()
	if o == nil || !o.isCaller() {
		return nil
	}
	select {
	case <-o.ended:
		return nil
	case <-ctx.Done():
	case <-time.After(time.Second):
	}
	return protocol.Errorf(protocol.Invalid, "this goroutine has an SQL write transaction open, or a Tx, and a write outside it would wait for it for ever: "+
		"end the transaction first, or commit sql ops and collection ops together")
}
