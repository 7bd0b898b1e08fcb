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
	if w.claimLoneBriefJob() {
		var tx *adapter.Tx
		var batches []*batch
		if w.tryLock(func() (err error) { tx, err = w.begin(false); return err }) {
			batches = w.commit(tx, w.take(1, Job.brief), false)
		}
		w.settle(batches...)
		w.answerNext()
	}
	w.Wake()
}

// claimLoneBriefJob enters the stage of committing, if the writer has nothing else to do.
func (w *Writer) claimLoneBriefJob() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	lone := w.mayCommit() && len(w.queue) == 1 && w.leftToGather() <= 0 && w.queue[0].brief()
	w.committing = w.committing || lone
	return lone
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
