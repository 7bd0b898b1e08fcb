package writer

import (
	"context"
)

// Pause waits until this member is between transactions and checkpoints, and keeps it from
// starting another until resume is called, once. A writer that is paused already
// needs no wait, and goes on after the last resume.
func (w *Writer) Pause(ctx context.Context) (resume func(), err error) {
	if w.joinPause() {
		return w.resume, nil
	}
	select {
	case w.pausing <- struct{}{}:
		defer func() { <-w.pausing }()
	case <-ctx.Done():
		return nil, w.waitError(ctx.Err())
	}
	if w.joinPause() {
		return w.resume, nil
	}
	select {
	case w.checkpointing <- struct{}{}:
	case <-ctx.Done():
		return nil, w.waitError(ctx.Err())
	}
	release, err := w.holdBack(ctx)
	if err != nil {
		<-w.checkpointing
		return nil, err
	}
	w.flock.Yield()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pauses, w.release = 1, release
	return w.resume, nil
}

// joinPause counts one more pause if there is one already.
func (w *Writer) joinPause() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pauses > 0 {
		w.pauses++
	}
	return w.pauses > 0
}

// holdBack keeps the member's goroutines from the locks until release is called.
func (w *Writer) holdBack(ctx context.Context) (release func(), err error) {
	resumed := make(chan struct{})
	select {
	case w.standBack <- resumed:
		return func() { close(resumed) }, nil
	case w.mutex <- struct{}{}:
		return func() { <-w.mutex }, nil
	case <-w.closed:
		return func() {}, nil
	case <-ctx.Done():
		return nil, w.waitError(ctx.Err())
	}
}

func (w *Writer) resume() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pauses--; w.pauses == 0 {
		w.release()
		<-w.checkpointing
	}
}
