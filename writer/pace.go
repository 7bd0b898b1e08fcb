package writer

import (
	"time"
)

// overlapFrom is the length of the queue from which it is committed while the last
// batch is still being flushed. A shorter one waits, and grows: a transaction costs
// as much as several jobs, and so does waking a second thread.
const overlapFrom = 48

// mayCommit reports whether the queue is due. It is called with w.mu held.
func (w *Writer) mayCommit() bool {
	return !w.committing && len(w.queue) > 0 && (len(w.ended) == 0 || len(w.queue) >= overlapFrom)
}

// slowFlush is the time from which a flush is worth waiting to fill.
const slowFlush = time.Millisecond

// worthGathering reports whether to wait for the senders who were just answered. Most
// send again at once, and would just miss the batch: they would then fall into two
// groups that take turns, and each wait for two flushes. It is called with w.mu held.
func (w *Writer) worthGathering() bool {
	return len(w.queue) < w.expected && len(w.ended) == 0 && w.file.FlushTime() >= slowFlush &&
		time.Since(w.answeredAt) < w.file.FlushTime()
}

// gather waits for them. It is called with w.mu held, and lets go of it meanwhile.
func (w *Writer) gather() {
	for w.worthGathering() {
		filled, left := w.filled.Changed(), w.file.FlushTime()-time.Since(w.answeredAt)
		w.mu.Unlock()
		select {
		case <-filled:
		case <-time.After(left):
		}
		w.mu.Lock()
	}
}
