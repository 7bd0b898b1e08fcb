package writer

import (
	"slices"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
)

// CommitInline commits a lone, brief job on the caller's goroutine if that needs
// no waiting, which spares a lone writer two goroutine switches: half of its time
// at normal durability. Otherwise it is Wake.
func (w *Writer) CommitInline() {
	if w.hasLoneBriefJob() && w.batch.TryLock() {
		var tx *adapter.Tx
		if w.tryLock(func() (err error) { tx, err = w.begin(false); return err }) {
			w.commit(tx, w.take(1, Job.brief), false)
		}
		w.batch.Unlock()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queue) > 0 {
		w.Wake()
	}
}

func (w *Writer) hasLoneBriefJob() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.queue) == 1 && w.queue[0].brief()
}

// brief reports whether a job takes little more than a flush, and has ample time
// for one. A caller that commits cannot watch its context, so it may run no other.
func (job Job) brief() bool {
	const maxOps, maxBytes, ample = 64, 256 << 10, time.Second
	r := job.Request
	manyRows := func(op protocol.Op) bool { return op.Key == "" && op.Kind != protocol.OpMeta }
	return len(r.Ops) <= maxOps && !slices.ContainsFunc(r.Ops, manyRows) && r.Size() <= maxBytes &&
		time.Until(time.Unix(0, r.Deadline)) >= ample
}
