package writer

import "time"

// pace decides when the queue is committed, from how long flushes take.
type pace struct {
	// alone and beside are those of [adapter.File.FlushTimes].
	alone, beside time.Duration
}

func (w *Writer) pace() (p pace) {
	p.alone, p.beside = w.file.FlushTimes()
	return p
}

// slow reports whether a flush costs more than all else that a batch does.
func (p pace) slow() bool { return p.alone >= time.Millisecond }

// fullBatch is the length of the queue from which it is committed while earlier
// batches are still being flushed. A shorter one waits, and grows.
func (p pace) fullBatch() int {
	switch {
	case !p.slow():
		return 48 // a transaction costs as much as several jobs, and so does waking another thread
	case p.beside < p.alone*5/4:
		return 2 // the disk does several flushes at once, for all that is known
	}
	return 8
}

// gatherTime is how long a batch may wait for senders who were just answered. Most
// send again at once, and would just miss it: they would then fall into two groups
// that take turns, and each wait for two flushes.
func (p pace) gatherTime() time.Duration {
	if p.slow() {
		return p.alone / 2
	}
	return 0
}

// mayCommit reports whether the queue is due. It is called with w.mu held.
func (w *Writer) mayCommit() bool {
	return !w.committing && len(w.queue) > 0 && (len(w.ended) == 0 || len(w.queue) >= w.pace().fullBatch())
}

// leftToGather is not above 0 if there is nobody to wait for, or no time. It is called with w.mu held.
func (w *Writer) leftToGather() time.Duration {
	p := w.pace()
	if len(w.queue) >= min(w.expected, p.fullBatch()) {
		return 0
	}
	return p.gatherTime() - time.Since(w.answeredAt)
}

// gather is called with w.mu held, and lets go of it meanwhile.
func (w *Writer) gather() {
	for left := w.leftToGather(); left > 0; left = w.leftToGather() {
		queued := w.queued.Changed()
		w.mu.Unlock()
		select {
		case <-queued:
		case <-time.After(left):
		}
		w.mu.Lock()
	}
}
