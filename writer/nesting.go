package writer

import (
	"bytes"
	"context"
	"runtime"
	"time"

	"github.com/hostd/hostd/internal/protocol"
)

// txOwner is the goroutine that has an interactive transaction open.
type txOwner struct {
	goroutine string
	ended     chan struct{}
}

// goroutine identifies the caller. It only serves to turn a likely deadlock
// into an error; nothing else may depend on it.
func goroutine() string {
	var trace [32]byte // "goroutine 18 [running]:"
	id, _, _ := bytes.Cut(trace[:runtime.Stack(trace[:], false)], []byte("["))
	return string(id)
}

// Interactive notes that the transaction stays open while its caller's code runs.
func (t *Tx) Interactive() {
	t.writer.txOwner.Store(&txOwner{goroutine(), make(chan struct{})})
}

// CheckNotNested fails if the caller is about to wait for a transaction that it
// opened itself. It allows a second, in case another goroutine is to end it.
func (w *Writer) CheckNotNested(ctx context.Context) error {
	o := w.txOwner.Load()
	if o == nil || o.goroutine != goroutine() {
		return nil
	}
	select {
	case <-o.ended:
		return nil
	case <-ctx.Done():
	case <-time.After(time.Second):
	}
	return protocol.Errorf(protocol.Invalid, "this goroutine has an SQL write transaction open, and a write outside it would wait for it for ever: "+
		"end the transaction first, or commit sql ops and collection ops together")
}
