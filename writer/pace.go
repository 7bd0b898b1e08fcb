package writer

import (
	"time"
)

// slowFlush is the time from which a flush is worth waiting to fill.
const slowFlush = time.Millisecond

// fullBatch is the length of the queue from which it is committed while earlier batches
// are still being flushed. A shorter one waits, and grows: a transaction costs as much
// as several jobs, and so does waking another thread. A slow flush costs more than both.
func (w *Writer) fullBatch() int {
	if w.file.FlushTime() >= slowFlush {
		return 8
	}
	return 48
}

// mayCommit reports whether the queue is due. It is called with w.mu held.
func (w *Writer) mayCommit() bool {
	return !w.committing && len(w.queue) > 0 && (len(w.ended) == 0 || len(w.queue) >= w.fullBatch())
}

// worthGathering reports whether to wait for the senders who were just answered. Most
// send again at once, and would just miss the batch: they would then fall into two
// groups that take turns, and each wait for two flushes. It is called with w.mu held.
func (w *Writer) worthGathering() bool {
	flushTime := w.file.FlushTime()
	return flushTime >= slowFlush && len(w.queue) < min(w.expected, w.fullBatch()) && time.Since(w.answeredAt) < flushTime/2
}

// gather waits for them. It is called with w.mu held, and lets go of it meanwhile.
func (w *Writer) gather() {
	for w.worthGathering() {
		queued, left := w.queued.Changed(), w.file.FlushTime()/2-time.Since(w.answeredAt)
		w.mu.Unlock()
		select {
		case <-queued:
		case <-time.After(left):
		}
		w.mu.Lock()
	}
}
